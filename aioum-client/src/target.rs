//! A node's address, however it was typed.

use std::fmt;

use aioum_chain::Url;
use aioum_core::{Address, ServiceId, Units, decimal};
use aioum_io::http;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The URL below which a node has its routes.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Target {
    url: Url,
    /// Set if the market led here, and so a stranger chose the URL.
    seller: Option<Seller>,
}

/// The one sale that a node from the market may make.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Seller {
    pub operator: Address,
    pub service_id: ServiceId,
    /// The most that a call may cost.
    #[serde(with = "decimal")]
    pub price: Units,
}

impl Target {
    /// Spaces, the case of the host, a trailing slash and a trailing `/mcp` make no difference.
    pub fn parse(text: &str) -> Result<Self> {
        let mut url = parse_url(text)?;
        let path = url.path().trim_end_matches('/');
        let (above, last) = path.rsplit_once('/').unwrap_or_default();
        let base = if last.eq_ignore_ascii_case("mcp") { above } else { path };
        let base = base.trim_end_matches('/').to_owned();
        url.set_path(&base);
        Ok(Self { url, seller: None })
    }

    /// An endpoint from the chain.
    pub fn listed(endpoint: &str, seller: Seller) -> Result<Self> {
        Ok(Self { seller: Some(seller), ..Self::parse(endpoint)? })
    }

    pub fn seller(&self) -> Option<Seller> {
        self.seller
    }

    /// A node that sells HTTP has its own routes at the root.
    pub fn origin(url: &Url) -> Self {
        let mut origin = url.clone();
        origin.set_path("");
        origin.set_query(None);
        Self { url: origin, seller: None }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn route(&self, name: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{name}", self.url.path().trim_end_matches('/')));
        url
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(shown(&self.url).trim_end_matches('/'))
    }
}

/// Without a scheme, a host is reached by HTTPS, and this machine by HTTP.
pub(crate) fn parse_url(text: &str) -> Result<Url> {
    let text = text.trim();
    let bad = |why: &dyn fmt::Display| {
        Error::invalid(format!("the target is not a URL like https://node.example: {why}"))
    };
    // With a scheme before it, its first word would be taken for a host.
    if text.starts_with('/') && !text.starts_with("//") {
        return Err(bad(&"it is a path, with no node's URL, listing or category before it"));
    }
    let with = |scheme| Url::parse(&format!("{scheme}{text}")).map_err(|error| bad(&error));
    let mut url = match text.contains("://") {
        true => Url::parse(text).map_err(|error| bad(&error))?,
        false if http::is_loopback(&with("http://")?) => with("http://")?,
        false => with("https://")?,
    };
    if !matches!(url.scheme(), "http" | "https") {
        return Err(bad(&"its scheme is neither http nor https"));
    }
    url.set_fragment(None);
    Ok(url)
}

/// A URL without its password and its query, which may hold a key.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
