//! Where a database is.

use std::{fmt, path::PathBuf};

#[cfg(feature = "postgres")]
use crate::{Error, Server};

/// An SQLite file or a PostgreSQL database. It prints without its password.
#[derive(Clone, Debug)]
pub enum Location {
    /// A file, which is created if it is missing.
    Sqlite(PathBuf),
    /// A database that exists. Each kind of store makes its own schema there.
    #[cfg(feature = "postgres")]
    Postgres(Box<Server>),
}

/// Reads `postgres://…`, `postgresql://…`, `sqlite:PATH` or a plain path.
#[cfg(feature = "postgres")]
impl std::str::FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let path = match &*scheme.to_lowercase() {
            "postgres" | "postgresql" => return Ok(Self::Postgres(Server::parse(rest)?.into())),
            "sqlite" => rest.strip_prefix("//").unwrap_or(rest),
            _ if text.contains("://") => {
                return Err(Error::Location("its scheme is not postgres or sqlite".into()));
            }
            // As a file's name, it would be printed with its password.
            _ if is_connection_string(text) => {
                return Err(Error::Location("write a database as a postgres:// URL".into()));
            }
            _ => text,
        };
        if path.is_empty() {
            return Err(Error::Location("it is empty".into()));
        }
        Ok(Self::Sqlite(path.into()))
    }
}

/// Whether it is libpq's `host=… password=…`, or a URL that lacks its scheme.
#[cfg(feature = "postgres")]
fn is_connection_string(text: &str) -> bool {
    let mut keys = text.split([' ', ';']).filter_map(|pair| Some(pair.split_once('=')?.0));
    let user = text.split_once('@').map(|(user, _)| user);
    keys.any(|key| key.eq_ignore_ascii_case("password"))
        || user.is_some_and(|user| user.contains(':') && !user.contains(['/', '\\']))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => server.fmt(f),
        }
    }
}
