//! Keeps subscriptions from reaching the server's own network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};

use ipnet::{IpNet, Ipv6Net};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

use super::NotSent;

/// IANA's special-purpose ranges that reach no public host.
const NOT_PUBLIC_RANGES: [&str; 15] = [
    "0.0.0.0/8",      // This network.
    "10.0.0.0/8",     // Private.
    "100.64.0.0/10",  // Carrier-grade NAT.
    "127.0.0.0/8",    // Loopback.
    "169.254.0.0/16", // Link-local.
    "172.16.0.0/12",  // Private.
    "192.0.0.0/24",   // Protocol assignments.
    "192.168.0.0/16", // Private.
    "198.18.0.0/15",  // Benchmarks.
    "224.0.0.0/3",    // Multicast, reserved and broadcast.
    "::/3",           // This and the next two are all of IPv6 but the global 2000::/3.
    "4000::/2",
    "8000::/1",
    "2001::/32", // Teredo, which tunnels to any IPv4 address.
    "2002::/16", // 6to4, which does the same.
];

static NOT_PUBLIC: LazyLock<Vec<IpNet>> =
    LazyLock::new(|| NOT_PUBLIC_RANGES.into_iter().flat_map(str::parse).collect());

/// On a network that routes only IPv6, every IPv4 host is reached under this prefix.
const NAT64: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96);

/// Allows public addresses, and the private networks that the operator lists.
#[derive(Clone, Debug)]
pub struct Guard {
    pub allowed: Arc<[IpNet]>,
}

impl Guard {
    fn allows(&self, address: IpAddr) -> bool {
        let address = as_ipv4_if_embedded(address);
        is_in_any(&self.allowed, address) || !is_in_any(&NOT_PUBLIC, address)
    }

    /// Checks that the URL is one of HTTP, and that its host has an allowed address.
    pub(super) fn check_url(&self, url: &str) -> Result<(), NotSent> {
        let Some(host) = http_host(url) else {
            return Err(NotSent::because(
                "the address must be a URL that begins with https:// or http://",
            ));
        };

        let any_port = 0;
        let Ok(mut addresses) = (host.as_str(), any_port).to_socket_addrs() else {
            // The host may resolve by the time of a delivery, and it is checked again then.
            return Ok(());
        };
        if addresses.any(|address| self.allows(address.ip())) {
            Ok(())
        } else {
            Err(not_allowed())
        }
    }
}

/// As ureq's resolver, the guard makes a connection go to the very addresses that it checked.
/// A name therefore cannot change its address between the check and the connection.
impl Resolver for Guard {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let resolved = DefaultResolver::default().resolve(uri, config, timeout)?;

        let mut allowed = self.empty();
        for address in resolved.iter() {
            if self.allows(address.ip()) {
                allowed.push(*address);
            }
        }

        if allowed.is_empty() {
            return Err(ureq::Error::Other(Box::new(not_allowed())));
        }
        Ok(allowed)
    }
}

/// Returns the IPv4 address that a mapped or NAT64 address stands for, and any other unchanged.
fn as_ipv4_if_embedded(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) if NAT64.contains(&address) => {
            let [.., a, b, c, d] = address.octets();
            Ipv4Addr::new(a, b, c, d).into()
        }
        address => address,
    }
}

fn is_in_any(networks: &[IpNet], address: IpAddr) -> bool {
    networks.iter().any(|network| network.contains(&address))
}

/// Returns the host of an HTTP or HTTPS URL, without the brackets around an IPv6 address.
fn http_host(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    let host = uri.host()?;
    let is_http = matches!(uri.scheme_str(), Some("http" | "https"));
    if !is_http || host.is_empty() {
        return None;
    }
    Some(host.trim_matches(['[', ']']).to_owned())
}

fn not_allowed() -> NotSent {
    NotSent::because(
        "the address is loopback, private or link-local; \
         the server's --notify-allow must list its network",
    )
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
        assert_eq!(
            NOT_PUBLIC.len(),
            NOT_PUBLIC_RANGES.len(),
            "a range is misspelt"
        );
        let not_public = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.1.1 \
                          100.64.0.1 255.255.255.255 :: ::1 fe80::1 fd00::1 ff02::1 \
                          ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::";
        for address in not_public.split_whitespace() {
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
        assert!(allows(&guard, "10.1.2.3"));
        assert!(allows(&guard, "::ffff:10.1.2.3"));
        assert!(!allows(&guard, "10.2.0.1"));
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
