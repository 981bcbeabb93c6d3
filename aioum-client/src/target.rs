//! A node's address, however it was typed.

use std::fmt;

use aioum_chain::{Url, http};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// The URL below which a node has its routes.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Target(Url);

impl Target {
    /// Spaces, the case of the host, a trailing slash and a trailing `/mcp` make no difference.
    pub fn parse(text: &str) -> Result<Self> {
        let mut url = parse_url(text)?;
        let path = url.path().trim_end_matches('/');
        let (above, last) = path.rsplit_once('/').unwrap_or_default();
        let base = if last.eq_ignore_ascii_case("mcp") { above } else { path };
        let base = base.trim_end_matches('/').to_owned();
        url.set_path(&base);
        Ok(Self(url))
    }

    /// A node that sells HTTP has its own routes at the root.
    pub fn origin(url: &Url) -> Self {
        let mut origin = url.clone();
        origin.set_path("");
        origin.set_query(None);
        Self(origin)
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn route(&self, name: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{name}", self.0.path().trim_end_matches('/')));
        url
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(shown(&self.0).trim_end_matches('/'))
    }
}

/// Without a scheme, a host is reached by HTTPS, and this machine by HTTP.
pub(crate) fn parse_url(text: &str) -> Result<Url> {
    let text = text.trim();
    let bad = |why: &dyn fmt::Display| {
        Error::invalid(format!("the target is not a URL like https://node.example: {why}"))
    };
    let with = |scheme| Url::parse(&format!("{scheme}{text}")).map_err(|error| bad(&error));
    let mut url = match text.contains("://") {
        true => with("")?,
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
