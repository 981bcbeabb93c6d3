//! Where a server listens.

use std::net::SocketAddr;

use aioum_serve::loopback;

/// A port alone means loopback, so that no server faces the network unless it is told to.
pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim().to_lowercase();
    let port = text.strip_prefix("localhost:").unwrap_or(&text).parse().map(loopback);
    port.or_else(|_| text.parse()).map_err(|_| "write a port, or an address such as 0.0.0.0:8547")
}
