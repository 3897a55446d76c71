//! Which IP addresses may be called.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

const fn v4(address: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_octets(address), prefix)
}

const fn v6(first: u16, second: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, 0, 0, 0, 0, 0, 0), prefix)
}

const REFUSED_V4: [Ipv4Net; 16] = [
    v4([0, 0, 0, 0], 8),
    v4([10, 0, 0, 0], 8),
    v4([100, 64, 0, 0], 10),
    v4([127, 0, 0, 0], 8),
    // Azure's platform address, which lies in public space.
    v4([168, 63, 129, 16], 32),
    v4([169, 254, 0, 0], 16),
    v4([172, 16, 0, 0], 12),
    v4([192, 0, 0, 0], 24),
    v4([192, 0, 2, 0], 24),
    v4([192, 88, 99, 0], 24),
    v4([192, 168, 0, 0], 16),
    v4([198, 18, 0, 0], 15),
    v4([198, 51, 100, 0], 24),
    v4([203, 0, 113, 0], 24),
    v4([224, 0, 0, 0], 4),
    v4([240, 0, 0, 0], 4),
];
const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
const REFUSED_V6: [Ipv6Net; 4] =
    [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x2002, 0, 16), v6(0x3fff, 0, 20)];
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

/// What `--dev` allows.
pub const LOOPBACK: [IpNet; 2] =
    [IpNet::V4(v4([127, 0, 0, 0], 8)), IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::LOCALHOST, 128))];

/// What the operator allows beyond public https.
#[derive(Debug, Clone, Default)]
pub struct AddressPolicy {
    pub allow_http: bool,
    pub networks: Vec<IpNet>,
}

impl AddressPolicy {
    pub fn allows(&self, address: IpAddr) -> bool {
        let address = unwrapped(address);
        is_public(address) || self.networks.iter().any(|network| network.contains(&address))
    }
}

/// The IPv4 address inside a mapped or NAT64 one.
fn unwrapped(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if NAT64.contains(&v6) => Ipv4Addr::from_bits(v6.to_bits() as u32).into(),
        other => other.to_canonical(),
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => !REFUSED_V4.iter().any(|network| network.contains(&v4)),
        IpAddr::V6(v6) => {
            GLOBAL_V6.contains(&v6) && !REFUSED_V6.iter().any(|network| network.contains(&v6))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn allowed(address: impl Into<IpAddr>) -> bool {
        AddressPolicy::default().allows(address.into())
    }

    fn parse(address: &str) -> IpAddr {
        address.parse().unwrap()
    }

    #[test]
    fn each_range_ends_where_it_should() {
        let refused = "0.255.255.255 10.0.0.0 100.64.0.0 100.127.255.255 127.0.0.1 168.63.129.16 \
            169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.255 192.0.2.1 192.88.99.1 192.168.0.1 \
            198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.0 255.255.255.255 :: ::1 ::8.8.8.8 \
            fd00:ec2::254 fe80::1 ff02::1 2001:1ff::1 2001:db8::1 2002::1 3fff:fff::1 64:ff9b:1::1 4000::";
        let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 168.63.129.17 \
            172.15.255.255 172.32.0.0 192.0.1.0 198.17.255.255 198.20.0.0 223.255.255.255 \
            2000:: 2001:200::1 2001:db9::1 2003::1 3fff:1000::1";
        for address in refused.split_whitespace() {
            assert!(!allowed(parse(address)), "{address}");
        }
        for address in public.split_whitespace() {
            assert!(allowed(parse(address)), "{address}");
        }
    }

    #[test]
    fn an_allowed_network_opens_itself_and_nothing_else() {
        let networks = vec!["10.1.0.0/16".parse().unwrap()];
        let policy = AddressPolicy { networks, ..AddressPolicy::default() };
        assert!(policy.allows(parse("10.1.2.3")) && policy.allows(parse("::ffff:10.1.2.3")));
        assert!(!policy.allows(parse("10.2.0.0")));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn what_the_standard_library_calls_special_is_refused(
            first in prop::sample::select(vec![10u8, 127, 169, 172, 192, 198, 203, 230]),
            second in prop::sample::select(vec![0u8, 16, 31, 51, 168, 254]),
            third in prop::sample::select(vec![0u8, 2, 100, 113]),
            last: u8,
        ) {
            let ip = Ipv4Addr::new(first, second, third, last);
            if ip.is_private() || ip.is_loopback() || ip.is_link_local() || ip.is_multicast() || ip.is_documentation() {
                prop_assert!(!allowed(ip));
            }
        }

        #[test]
        fn wrapping_an_address_in_ipv6_changes_nothing(bits: u32) {
            let ip = Ipv4Addr::from_bits(bits);
            let nat64 = Ipv6Addr::from_bits(NAT64.addr().to_bits() | u128::from(bits));
            prop_assert_eq!((allowed(ip.to_ipv6_mapped()), allowed(nat64)), (allowed(ip), allowed(ip)));
        }

        #[test]
        fn only_global_unicast_ipv6_passes(bits in 1u128 << 120..) {
            prop_assert!(bits >> 125 == 1 || !allowed(Ipv6Addr::from_bits(bits)));
        }
    }
}
