//! Whole numbers in JSON, for `#[serde(with = "decimal")]`.
//!
//! They are written as decimal strings, because many JSON readers round large numbers. Strings and
//! bare integers of any size are both read exactly. That needs the JSON text itself, so these
//! fields cannot stand under `#[serde(flatten)]` or in an untagged or internally tagged enum.

use std::{fmt::Display, str::FromStr};

use serde::{Deserialize, Deserializer, Serializer, de::Error};
use serde_json::value::RawValue;

/// Why a text is not a whole number of the wanted width.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a whole decimal number in range, not `{0}`")]
pub struct NotDecimal(String);

/// Reads decimal digits and nothing else.
pub fn parse<T: FromStr>(text: &str) -> Result<T, NotDecimal> {
    const LONGEST: usize = 78; // the digits of 2^256
    let digits = (1..=LONGEST).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_digit());
    let number = if digits { text.parse().ok() } else { None };
    number.ok_or_else(|| NotDecimal(text.chars().take(LONGEST + 2).collect()))
}

/// Writes a decimal string.
pub fn serialize<T: Display, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

/// Reads a decimal string or a bare integer.
pub fn deserialize<'de, T: FromStr, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    parse_raw(&Box::<RawValue>::deserialize(deserializer)?).map_err(D::Error::custom)
}

fn parse_raw<T: FromStr>(raw: &RawValue) -> Result<T, NotDecimal> {
    parse(raw.get().trim_matches('"'))
}

/// The same for an optional field. Use it with `#[serde(default)]`.
pub mod option {
    use super::{Deserialize, Deserializer, Display, Error, FromStr, RawValue, Serializer};

    /// Writes a decimal string or null.
    pub fn serialize<T: Display, S: Serializer>(
        value: &Option<T>,
        s: S,
    ) -> Result<S::Ok, S::Error> {
        match value {
            Some(value) => s.collect_str(value),
            None => s.serialize_none(),
        }
    }

    /// Reads a decimal string, a bare integer or null.
    pub fn deserialize<'de, T: FromStr, D: Deserializer<'de>>(d: D) -> Result<Option<T>, D::Error> {
        let raw = Option::<Box<RawValue>>::deserialize(d)?;
        raw.map(|raw| super::parse_raw(&raw)).transpose().map_err(Error::custom)
    }
}
