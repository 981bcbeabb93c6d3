//! A keystore's JSON, in whichever letter case its wallet wrote it.
//!
//! No error quotes the file, which may turn out to hold a bare key.

use alloy_primitives::hex;
use serde_json::{Map, Value};

use crate::keys;

/// An object whose names and texts are all in lower case.
pub(super) struct Fields(Map<String, Value>);

impl Fields {
    pub fn of_file(text: &str) -> Result<Self, String> {
        if keys::from_hex(text.trim().trim_matches('"')).is_ok() {
            return Err("it holds a bare private key; encrypt that with `cast wallet import`, or \
                        give it as a key"
                .into());
        }
        let file = serde_json::from_str(&text.to_ascii_lowercase()).map_err(|error| {
            format!("it is not a version 3 JSON keystore: line {} is not JSON", error.line())
        })?;
        match file {
            Value::Object(fields) => Ok(Self(fields)),
            // web3.js saves a wallet as a list of keystores.
            Value::Array(list) => match &list[..] {
                [Value::Object(fields)] => Ok(Self(fields.clone())),
                _ => Err(format!(
                    "it is a list of {} entries; save the one keystore that you want by itself",
                    list.len()
                )),
            },
            _ => Err("it is not a version 3 JSON keystore".into()),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Value::Bool(true))
    }

    pub fn object(&self, name: &str) -> Result<Self, String> {
        self.read(name, "an object", Self::of_value)
    }

    /// Empty if there is no such list.
    pub fn objects(&self, name: &str) -> Vec<Self> {
        let list = self.0.get(name).and_then(Value::as_array);
        list.into_iter().flatten().filter_map(Self::of_value).collect()
    }

    pub fn text(&self, name: &str) -> Result<&str, String> {
        self.read(name, "a text", |value| value.as_str().map(str::trim))
    }

    pub fn hex(&self, name: &str) -> Result<Vec<u8>, String> {
        self.read(name, "hex", |value| hex::decode(value.as_str()?.trim()).ok())
    }

    /// It may be written as `3`, `3.0` or `"3"`.
    pub fn number(&self, name: &str) -> Result<u64, String> {
        self.read(name, "a whole number below 2^64", |value| {
            let digits = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            digits.strip_suffix(".0").unwrap_or(&digits).parse().ok()
        })
    }

    fn of_value(value: &Value) -> Option<Self> {
        value.as_object().cloned().map(Self)
    }

    fn read<'a, T>(
        &'a self,
        name: &str,
        kind: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<T, String> {
        let value = self.0.get(name).ok_or_else(|| format!("it is damaged: it has no `{name}`"))?;
        read(value).ok_or_else(|| format!("it is damaged: its `{name}` is not {kind}"))
    }
}

/// The refusal of an algorithm. Only the start of its name is shown, which is too short for a key.
pub(super) fn unknown(field: &str, name: &str, known: &str) -> String {
    let name: String = name.chars().take(20).collect();
    format!("its {field} is {name:?}, and only {known} are read; {}", super::EXPORT)
}
