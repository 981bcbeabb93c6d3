//! Bytes in a file that people read: a string if they are text, and else `{"base64": "..."}`.
//!
//! Either form gives the same bytes after an editor has indented the file or changed its line ends.

use std::{borrow::Cow, fmt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};

pub(super) struct Content<'a>(pub Cow<'a, [u8]>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Encoded {
    base64: String,
}

impl<'a> From<&'a [u8]> for Content<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self(bytes.into())
    }
}

impl Serialize for Content<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        // JSON spends six bytes on each of these, and two at most on any other.
        let is_control = |byte: &u8| *byte < b' ' && !b"\t\n\r".contains(byte);
        match str::from_utf8(&self.0) {
            Ok(text) if !self.0.iter().any(is_control) => writer.serialize_str(text),
            _ => Encoded { base64: BASE64_STANDARD.encode(&self.0) }.serialize(writer),
        }
    }
}

impl<'de> Deserialize<'de> for Content<'_> {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(EitherForm).map(|bytes| Self(bytes.into()))
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a string or {"base64": "..."}"#)
    }

    fn visit_str<E>(self, text: &str) -> Result<Vec<u8>, E> {
        Ok(text.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Vec<u8>, A::Error> {
        let Encoded { base64 } = Encoded::deserialize(MapAccessDeserializer::new(entries))?;
        BASE64_STANDARD.decode(base64).map_err(de::Error::custom)
    }
}
