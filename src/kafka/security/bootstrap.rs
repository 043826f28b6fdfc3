//! The list of brokers to contact first.

use crate::problem::Problem;
use crate::text::is_made_of;

/// Checks `HOST:PORT,...`, and drops the `PROTOCOL://` that Kafka allows in front of each.
pub fn normalise(list: &str, uses_tls: bool) -> Result<String, Problem> {
    let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let addresses = entries.map(|entry| address(entry, uses_tls)).collect::<Result<Vec<_>, _>>()?;
    if addresses.is_empty() {
        return Err(Problem::configuration(
            "no Kafka broker is named",
            "Pass --bootstrap-server HOST:PORT, or set bootstrap_server for the cluster",
        ));
    }
    Ok(addresses.join(","))
}

fn address(entry: &str, uses_tls: bool) -> Result<&str, Problem> {
    let (protocol, address) = entry.split_once("://").unwrap_or(("", entry));
    let is_valid = address.rsplit_once(':').is_some_and(|(host, port)| {
        is_host(host) && port.parse::<u16>().is_ok_and(|port| port > 0)
    });
    if !is_valid {
        // What is not an address may be a connection string with a password in it.
        let is_plain = entry.chars().all(|c| c.is_alphanumeric() || "._-:[]/ ".contains(c));
        let shown = if is_plain {
            format!("the bootstrap server {entry}")
        } else {
            "a bootstrap server".into()
        };
        return Err(Problem::configuration(
            format!("{shown} is not HOST:PORT"),
            "Write it like broker-1:9092, with commas between several",
        ));
    }
    if !uses_tls && protocol.to_uppercase().ends_with("SSL") {
        return Err(Problem::configuration(
            format!(
                "the bootstrap server {address} is marked as TLS, but security.protocol is not"
            ),
            "Set security.protocol to SSL or SASL_SSL",
        ));
    }
    Ok(address)
}

fn is_host(host: &str) -> bool {
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(ipv6) => {
            ipv6.split('%').next().is_some_and(|ip| ip.parse::<std::net::Ipv6Addr>().is_ok())
        }
        None => !host.is_empty() && is_made_of(host, "._-"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_and_protocols_are_dropped() {
        assert_eq!(normalise("SASL_SSL://a:1, [::1]:2,", true).unwrap(), "a:1,[::1]:2");
    }

    #[test]
    fn what_is_not_an_address_is_refused() {
        for list in ["a", "a:", ":1", "a:0", "a:65536", "a:1 b:2", "::1:2", "a:1/"] {
            assert!(
                normalise(list, false).unwrap_err().what.ends_with("is not HOST:PORT"),
                "{list}"
            );
        }
        assert_eq!(normalise(" ,", false).unwrap_err().what, "no Kafka broker is named");
    }

    #[test]
    fn a_password_in_an_address_is_not_quoted() {
        assert!(!normalise("user:hunter2@a:1", false).unwrap_err().what.contains("hunter2"));
    }

    #[test]
    fn an_address_marked_as_tls_is_not_reached_in_plaintext() {
        assert!(normalise("SSL://a:1", false).unwrap_err().next.contains("security.protocol"));
    }
}
