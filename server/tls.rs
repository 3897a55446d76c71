//! Whom this server believes when it is the client: of a receiver, or of Postgres.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use hooklane::send::Failure;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

pub use crate::model::credentials::Certificates;

#[derive(Debug, Clone)]
pub struct Trust {
    /// None believes anyone, as `sslmode=require` does.
    chains: Option<Arc<dyn ServerCertVerifier>>,
    listed: Certificates,
    checks_name: bool,
    /// For these hosts, that one is believed too.
    wider: Option<(Vec<String>, Arc<Trust>)>,
}

pub fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

/// aws-lc gathers entropy for tens of milliseconds at its first use, which would stall the first handshake
/// and all else on its thread. If this fails, that handshake reports the error.
pub fn prepare_randomness() {
    let _ = provider().secure_random.fill(&mut [0]);
}

/// The PEM file that a flag names.
pub fn read_certificates(flag: &str, path: &Path) -> Result<Certificates> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read {flag} {}", path.display()))?;
    ensure!(!certificates.is_empty(), "{flag} {} holds no PEM certificate", path.display());
    Ok(certificates)
}

pub fn read_key(flag: &str, path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path)
        .with_context(|| format!("cannot read {flag} {}", path.display()))
}

impl Trust {
    pub fn system_and(listed: Certificates) -> Result<Self> {
        let chains =
            rustls_platform_verifier::Verifier::new_with_extra_roots(listed.clone(), provider());
        let chains = Arc::new(chains.map_err(|error| Failure::of(&error))?);
        Ok(Self { chains: Some(chains), listed, checks_name: true, wider: None })
    }

    pub fn only(listed: Certificates, checks_name: bool) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        for certificate in &listed {
            roots.add(certificate.clone()).map_err(|error| Failure::of(&error))?;
        }
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider());
        Ok(Self { chains: Some(chains.build()?), listed, checks_name, wider: None })
    }

    pub fn anyone() -> Self {
        Self { chains: None, listed: Vec::new(), checks_name: false, wider: None }
    }

    pub fn or_for(self, hosts: Vec<String>, wider: Self) -> Self {
        Self { wider: Some((hosts, wider.into())), ..self }
    }

    pub fn client(
        self,
        identity: Option<(Certificates, PrivateKeyDer<'static>)>,
    ) -> Result<ClientConfig> {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self));
        Ok(match identity {
            Some((chain, key)) => config.with_client_auth_cert(chain, key)?,
            None => config.with_no_client_auth(),
        })
    }
}

/// `openssl req -x509` marks its certificate as an authority, which webpki refuses in a server. It says
/// so only after it has checked the dates.
fn is_authority(error: &Error) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(other))
        if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity))
}

fn has_common_name(own: &CertificateDer, name: &ServerName) -> bool {
    // In DER: the OID 2.5.4.3, a byte for the kind of string, one for its length, and the text.
    const OID: [u8; 5] = [6, 3, 0x55, 4, 3];
    let (Ok(own), name) = (webpki::EndEntityCert::try_from(own), name.to_str()) else {
        return false;
    };
    own.subject().windows(OID.len() + 2 + name.len()).any(|part| {
        matches!(part.strip_prefix(&OID), Some([_, length, text @ ..])
            if usize::from(*length) == text.len() && text.eq_ignore_ascii_case(name.as_bytes()))
    })
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        others: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        let Some(chains) = &self.chains else { return Ok(ServerCertVerified::assertion()) };
        if let Some((hosts, wider)) = &self.wider
            && hosts.iter().any(|host| host.trim_matches(['[', ']']) == name.to_str())
            && let Ok(verified) = wider.verify_server_cert(own, others, name, ocsp, now)
        {
            return Ok(verified);
        }
        let is_listed = || self.listed.contains(own);
        let checked = match chains.verify_server_cert(own, others, name, ocsp, now) {
            Err(error) if is_authority(&error) && is_listed() => {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)
            }
            checked => checked.map(drop),
        };
        match checked {
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
                if !self.checks_name => {}
            // Like curl and psql, this lets the common name stand in where there is no other.
            Err(Error::InvalidCertificate(NotValidForNameContext { presented, .. }))
                if presented.is_empty() && is_listed() && has_common_name(own, name) => {}
            checked => checked?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let checked =
            self.chains.as_ref().map(|it| it.verify_tls12_signature(message, own, signed));
        checked.unwrap_or(Ok(HandshakeSignatureValid::assertion()))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let checked =
            self.chains.as_ref().map(|it| it.verify_tls13_signature(message, own, signed));
        checked.unwrap_or(Ok(HandshakeSignatureValid::assertion()))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
