//! One spelling for each JSON value (RFC 8785), so that both ends hash the same bytes.

use std::{cell::Cell, fmt};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The largest integer that a double holds along with all below it.
const MAX_EXACT_INTEGER: u64 = 1 << 53;

/// Why a text cannot be a call's arguments.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum JsonError {
    #[error("invalid JSON: {0}")]
    Invalid(#[from] serde_json::Error),
    #[error("the integer {0} is beyond 2^53, where JSON readers round; send it as a string")]
    InexactInteger(String),
    #[error("a tool's arguments are a JSON object")]
    NotAnObject,
}

/// The canonical form of a JSON text.
///
/// Text that two readers could take differently is refused: a repeated key, or an integer beyond
/// 2^53. So is nesting deeper than 127.
pub fn canonical_json(text: &str) -> Result<Vec<u8>, JsonError> {
    let saw_large_number = Cell::new(false);
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = Strict { saw_large_number: &saw_large_number }.deserialize(&mut reader)?;
    reader.end()?;
    // The reader cannot say whether a large number was written as an integer; the text can.
    if let Some(integer) = saw_large_number.get().then(|| inexact_integer(text)).flatten() {
        return Err(JsonError::InexactInteger(integer.chars().take(80).collect()));
    }
    Ok(serde_json_canonicalizer::to_vec(&value)?)
}

fn inexact_integer(valid_json: &str) -> Option<&str> {
    let (mut in_string, mut escaped) = (false, false);
    let mut numbers = valid_json.split(|c| {
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
        in_string || !matches!(c, '0'..='9' | '+' | '-' | '.' | 'e' | 'E')
    });
    numbers.find(|number| {
        let digits = number.trim_start_matches('-');
        let is_integer = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        is_integer && !digits.parse().is_ok_and(|value: u64| value <= MAX_EXACT_INTEGER)
    })
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    saw_large_number: &'a Cell<bool>,
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        if value.abs() >= MAX_EXACT_INTEGER as f64 {
            self.saw_large_number.set(true);
        }
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if object.contains_key(&key) {
                return Err(de::Error::custom(format_args!("the key \"{key:.80}\" stands twice")));
            }
            object.insert(key, entries.next_value_seed(self)?);
        }
        Ok(object.into())
    }
}
