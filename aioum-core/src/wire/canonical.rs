//! One spelling for each JSON value (RFC 8785), so that both ends hash the same bytes.

use std::fmt;

use serde::{
    Serialize,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};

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
    let mut writer = Writer::default();
    let mut reader = serde_json::Deserializer::from_str(text);
    writer.deserialize(&mut reader)?;
    reader.end()?;
    // The reader cannot say whether a large number was written as an integer; the text can.
    if let Some(integer) = writer.saw_large_number.then(|| inexact_integer(text)).flatten() {
        return Err(JsonError::InexactInteger(integer.chars().take(80).collect()));
    }
    Ok(writer.out)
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

/// Writes as it reads. Strangers send this text, and a tree of it can take 100 times its memory.
#[derive(Default)]
struct Writer {
    out: Vec<u8>,
    saw_large_number: bool,
}

impl Writer {
    fn scalar<E: de::Error>(&mut self, value: impl Serialize) -> Result<(), E> {
        serde_json_canonicalizer::to_writer(&value, &mut self.out).map_err(E::custom)
    }

    /// Ends a list whose items are each followed by a comma.
    fn close(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for &mut Writer {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Writer {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.saw_large_number |= value.abs() >= MAX_EXACT_INTEGER as f64;
        self.scalar(value)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.out.push(b'[');
        while items.next_element_seed(&mut *self)?.is_some() {
            self.out.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.out.push(b'{');
        let (start, mut members) = (self.out.len(), Vec::new());
        while let Some(key) = entries.next_key::<Box<str>>()? {
            let from = self.out.len() - start;
            self.scalar(&key)?;
            self.out.push(b':');
            entries.next_value_seed(&mut *self)?;
            self.out.push(b',');
            members.push((key, from..self.out.len() - start));
        }
        members.sort_unstable_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
        if let Some([(key, _), _]) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(de::Error::custom(format_args!("the key \"{key:.80}\" stands twice")));
        }
        if !members.is_sorted_by_key(|(_, place)| place.start) {
            let unsorted = self.out.split_off(start);
            members.into_iter().for_each(|(_, place)| self.out.extend(&unsorted[place]));
        }
        self.close(b'}');
        Ok(())
    }
}
