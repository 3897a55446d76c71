//! Connections that have shown no valid token. They give way to new ones, so silent connections lock
//! nobody out. That holds behind a proxy too, where all come from one address.

use std::{
    collections::{HashMap, VecDeque},
    net::{IpAddr, Ipv6Addr},
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::AbortHandle,
    time::{Instant, timeout_at},
};

/// A connection has this long to show a token, before another may take its place.
const GRACE: Duration = Duration::from_millis(250);

/// It comes with each request of its connection, until it is welcome.
#[derive(Clone, Default)]
pub struct Stranger {
    /// Kept for as long as the connection.
    pass: Arc<Pass>,
}

type Pass = OnceLock<Box<dyn Send + Sync>>;

#[derive(Clone)]
struct Arrival {
    at: Instant,
    pass: Weak<Pass>,
    task: AbortHandle,
}

/// Each queue is in the order of arrival.
pub struct Strangers {
    all: VecDeque<Arrival>,
    by_client: HashMap<IpAddr, VecDeque<Arrival>>,
    per_client: Option<usize>,
}

/// One subscriber has all of an IPv6 /64.
pub fn client(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl Stranger {
    pub fn welcome(&self, pass: impl Send + Sync + 'static) {
        let _ = self.pass.set(Box::new(pass));
    }

    pub fn is_welcome(&self) -> bool {
        self.pass.get().is_some()
    }
}

impl Arrival {
    fn is_still_there(&self) -> bool {
        self.pass.upgrade().is_some_and(|pass| pass.get().is_none())
    }
}

impl Strangers {
    pub fn new(per_client: Option<usize>) -> Self {
        Self { all: VecDeque::new(), by_client: HashMap::new(), per_client }
    }

    /// A client at its limit loses its oldest connection. If that one is too new, the next is refused.
    pub fn admit(&mut self, client: IpAddr) -> bool {
        let Some((most, own)) = self.per_client.zip(self.by_client.get_mut(&client)) else {
            return true;
        };
        own.retain(Arrival::is_still_there);
        own.len() < most
            || own
                .pop_front_if(|oldest| oldest.at.elapsed() >= GRACE)
                .map(|it| it.task.abort())
                .is_some()
    }

    /// When all places are taken, the oldest stranger gives up its own.
    pub async fn place(&mut self, places: &Arc<Semaphore>) -> Option<OwnedSemaphorePermit> {
        let mut free = std::pin::pin!(places.clone().acquire_owned());
        while let Some(oldest) = self.all.front() {
            if oldest.is_still_there()
                && let Ok(place) = timeout_at(oldest.at + GRACE, &mut free).await
            {
                return place.ok();
            } else if oldest.is_still_there() {
                oldest.task.abort();
                self.all.pop_front();
                break;
            }
            self.all.pop_front();
        }
        free.await.ok()
    }

    pub fn add(&mut self, client: IpAddr, stranger: &Stranger, task: AbortHandle) {
        if self.all.len() == self.all.capacity() {
            self.all.retain(Arrival::is_still_there);
            self.all.reserve(self.all.len());
        }
        if self.by_client.len() == self.by_client.capacity() {
            self.by_client.retain(|_, own| own.iter().any(Arrival::is_still_there));
            self.by_client.reserve(self.by_client.len());
        }
        let arrival = Arrival { at: Instant::now(), pass: Arc::downgrade(&stranger.pass), task };
        if self.per_client.is_some() {
            self.by_client.entry(client).or_default().push_back(arrival.clone());
        }
        self.all.push_back(arrival);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_is_an_ipv4_address_or_an_ipv6_network() {
        let of = |text: &str| client(text.parse().unwrap());
        assert_eq!(of("2001:db8:1:2::1"), of("2001:db8:1:2:ffff::9"));
        assert_ne!(of("2001:db8:1:2::1"), of("2001:db8:1:3::1"));
        assert_eq!(of("::ffff:192.0.2.1"), of("192.0.2.1"));
        assert_ne!(of("::ffff:192.0.2.1"), of("::ffff:192.0.2.2"));
    }
}
