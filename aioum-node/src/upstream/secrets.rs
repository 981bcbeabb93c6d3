//! Keeping an operator's credentials out of what buyers and logs see.

use std::{cmp::Reverse, fmt, mem, sync::Arc};

use axum::body::Bytes;
use memchr::memmem;
use serde_json::Value;

/// Shorter values would be found in ordinary text, and masking them would spoil answers.
const SHORTEST: usize = 8;

/// Texts that are overwritten with as many asterisks, so lengths stay true.
#[derive(Clone, Default)]
pub(super) struct Secrets(Arc<Vec<String>>);

/// Masks a body whose pieces may end in the middle of a secret.
#[derive(Debug)]
pub(super) struct Masker {
    secrets: Secrets,
    held: Vec<u8>,
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        if secret.len() < SHORTEST {
            return;
        }
        // A key comes back in a link to the next page, or in JSON that escapes its slashes.
        let in_link: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let secrets = Arc::make_mut(&mut self.0);
        for form in [secret.to_owned(), secret.replace('/', "\\/"), in_link] {
            if !secrets.contains(&form) {
                secrets.push(form);
            }
        }
        secrets.sort_by_key(|secret| Reverse(secret.len()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mask(&self, bytes: &mut [u8]) {
        for secret in self.0.iter() {
            let found: Vec<_> = memmem::find_iter(bytes, secret).collect();
            for start in found {
                bytes[start..start + secret.len()].fill(b'*');
            }
        }
    }

    pub fn masked(&self, text: impl fmt::Display) -> String {
        let mask = |text: String, secret: &String| text.replace(secret, &"*".repeat(secret.len()));
        self.0.iter().fold(text.to_string(), mask)
    }

    pub fn mask_json(&self, value: &mut Value) {
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => *text = self.masked(&text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    pub fn masker(&self) -> Masker {
        Masker { secrets: self.clone(), held: Vec::new() }
    }
}

impl Masker {
    /// Holds back only an ending that could start a secret, so that events are not delayed.
    pub fn push(&mut self, piece: Bytes) -> Bytes {
        if self.secrets.is_empty() {
            return piece;
        }
        let mut bytes = mem::take(&mut self.held);
        bytes.extend_from_slice(&piece);
        self.secrets.mask(&mut bytes);
        let started = self.secrets.0.iter().map(String::as_bytes).filter_map(|secret| {
            (1..secret.len()).rfind(|length| bytes.ends_with(&secret[..*length]))
        });
        let doubtful = started.max().unwrap_or(0);
        self.held = bytes.split_off(bytes.len() - doubtful);
        bytes.into()
    }

    /// What was held back, once the body has ended.
    pub fn finish(&mut self) -> Option<Bytes> {
        (!self.held.is_empty()).then(|| mem::take(&mut self.held).into())
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets")
    }
}
