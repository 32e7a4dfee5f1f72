//! Keeps subscriptions from reaching the server's own network.

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};

use ipnet::IpNet;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

use super::NotSent;

/// IANA's special-purpose ranges that reach no public host. Public IPv6 is 2000::/3 without the last two.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let all = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 \
               198.18.0.0/15 224.0.0.0/3 ::/3 4000::/2 8000::/1 2001::/32 2002::/16";
    all.split_whitespace().flat_map(str::parse).collect()
});
/// Where only IPv6 is routed, every IPv4 host is reached under this prefix.
const NAT64: u128 = 0x0064_ff9b_0000_0000_0000_0000;

#[derive(Clone, Debug)]
pub struct Guard {
    pub allowed: Arc<[IpNet]>,
}

impl Guard {
    fn allows(&self, address: IpAddr) -> bool {
        let address = match address.to_canonical() {
            IpAddr::V6(address) if address.to_bits() >> 32 == NAT64 => {
                Ipv4Addr::from_bits(address.to_bits() as u32).into()
            }
            address => address,
        };
        let is_in = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address));
        is_in(&self.allowed) || !is_in(&NOT_PUBLIC)
    }

    fn refusal() -> NotSent {
        NotSent::because(
            "the address is loopback, private or link-local; the server's --notify-allow must list its network",
        )
    }

    /// A host that cannot be looked up now may be by the time of a delivery, when it is checked again.
    pub(super) fn check_url(&self, url: &str) -> Result<(), NotSent> {
        let uri = url
            .parse::<Uri>()
            .ok()
            .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let host = uri
            .as_ref()
            .and_then(Uri::host)
            .filter(|host| !host.is_empty());
        let host = host.ok_or_else(|| {
            NotSent::because("the address must be a URL that begins with https:// or http://")
        })?;
        match (host.trim_matches(['[', ']']), 0).to_socket_addrs() {
            Ok(found) if !found.clone().any(|address| self.allows(address.ip())) => {
                Err(Self::refusal())
            }
            _ => Ok(()),
        }
    }
}

/// The connection goes to the very addresses that were checked, so a name cannot change in between.
impl Resolver for Guard {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut allowed = self.empty();
        let found = DefaultResolver::default().resolve(uri, config, timeout)?;
        found
            .iter()
            .filter(|address| self.allows(address.ip()))
            .for_each(|address| allowed.push(*address));
        if allowed.is_empty() {
            Err(ureq::Error::Other(Box::new(Self::refusal())))
        } else {
            Ok(allowed)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(allowed: &[&str]) -> Guard {
        Guard {
            allowed: allowed
                .iter()
                .map(|network| network.parse().expect("a network"))
                .collect(),
        }
    }

    fn allows(guard: &Guard, address: &str) -> bool {
        guard.allows(address.parse().expect("an address"))
    }

    #[test]
    fn only_public_addresses_pass_in_any_spelling() {
        assert_eq!(NOT_PUBLIC.len(), 15, "a range is misspelt");
        let inner = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.1.1 100.64.0.1 255.255.255.255 :: ::1 fe80::1 \
                     fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::";
        for address in inner.split_whitespace() {
            assert!(!allows(&guard(&[]), address), "{address}");
        }
        for address in [
            "203.0.113.7",
            "172.32.0.1",
            "2001:db8::1",
            "::ffff:203.0.113.7",
            "64:ff9b::cb00:7107",
        ] {
            assert!(allows(&guard(&[]), address), "{address}");
        }
    }

    #[test]
    fn an_allowed_network_opens_only_itself() {
        let guard = guard(&["10.1.0.0/16"]);
        assert_eq!(
            ["10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1"].map(|address| allows(&guard, address)),
            [true, true, false]
        );
    }

    #[test]
    fn a_url_is_judged_by_what_its_host_stands_for() {
        for url in [
            "http://localhost/a",
            "http://[::1]:80/",
            "http://2130706433/",
            "http://a@127.0.0.1/",
            "file:///a",
            "a",
        ] {
            assert!(guard(&[]).check_url(url).is_err(), "{url}");
        }
    }
}
