//! The certificates that the standard variables name, for both kinds of client.

use super::Signal;
use crate::model::{launcher, variable};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use std::net::IpAddr;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

/// The contents of the PEM files.
#[derive(Clone, Default)]
pub struct Tls {
    /// `None` trusts the system's certificate authorities.
    authority: Option<Vec<u8>>,
    /// A certificate and its key.
    identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Tls {
    pub fn from_environment(signal: Signal) -> Result<Self, String> {
        let read = |setting: &str, is_valid: fn(&[u8]) -> bool| {
            let name = signal.variable_name(setting);
            let Some(path) = variable(&name) else { return Ok(None) };
            match std::fs::read(&path) {
                Ok(pem) if is_valid(&pem) => Ok(Some(pem)),
                Ok(_) => Err(format!(
                    "{path}, which {name} names, is not in PEM format; convert it with openssl"
                )),
                Err(error) => Err(format!("cannot read {path}, which {name} names: {error}")),
            }
        };
        let is_certificate = |pem: &[u8]| CertificateDer::from_pem_slice(pem).is_ok();
        let key = read("CLIENT_KEY", |pem| PrivateKeyDer::from_pem_slice(pem).is_ok())?;
        let identity = match (read("CLIENT_CERTIFICATE", is_certificate)?, key) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err("set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY, or neither".into()),
        };
        Ok(Self { authority: read("CERTIFICATE", is_certificate)?, identity })
    }

    pub fn for_grpc(&self) -> ClientTlsConfig {
        let config = match &self.authority {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        match &self.identity {
            Some((certificate, key)) => config.identity(Identity::from_pem(certificate, key)),
            None => config,
        }
    }

    pub fn for_http(&self, url: &reqwest::Url) -> reqwest::Result<reqwest::ClientBuilder> {
        // Fails only when the application has chosen a provider already, which then serves us too.
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum ciphers, but builds quickly with any C compiler"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut client =
            reqwest::Client::builder().user_agent(concat!("rankspan/", env!("CARGO_PKG_VERSION")));
        // A redirect would take the headers to a host that the user never named.
        client = client.redirect(reqwest::redirect::Policy::none());
        if is_this_host(url) {
            // A proxy would see the headers, and would take the address for its own loopback.
            client = client.no_proxy();
        }
        if let Some(pem) = &self.authority {
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem)?);
        } else if url.scheme() == "http" {
            // A compute node may have no authorities at all, and plain HTTP needs none.
            client = client.tls_certs_only([]);
        }
        if let Some((certificate, key)) = &self.identity {
            client = client
                .identity(reqwest::Identity::from_pem(&[certificate, &b"\n"[..], key].concat())?);
        }
        Ok(client)
    }
}

fn is_this_host(url: &reqwest::Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']', '.']);
    match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => {
            ["localhost", "localhost.localdomain", "ip6-localhost"].contains(&host)
                || host.ends_with(".localhost")
                || launcher::host_name().is_some_and(|own| own.eq_ignore_ascii_case(host))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_this_host_is_known() {
        let is_local = |host: &str| is_this_host(&format!("http://{host}:4318").parse().unwrap());
        let local =
            "127.0.0.1 127.8.9.1 127.1 0.0.0.0 [::1] [::ffff:127.0.0.1] LocalHost. a.localhost";
        assert!(local.split(' ').all(is_local) && is_local(&launcher::host_name().unwrap()));
        assert!(!"192.0.2.1 [2001:db8::1] localhost.example notlocalhost".split(' ').any(is_local));
    }
}
