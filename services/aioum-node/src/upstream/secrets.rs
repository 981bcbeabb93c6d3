//! Keeping an operator's credentials out of what buyers and logs see.

use std::{cmp::Reverse, fmt, mem, sync::Arc};

use axum::body::Bytes;
use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use serde_json::Value;

use super::credentials::{is_credential, is_plain, parts};

/// Shorter values would be found in ordinary text, and masking them would spoil answers.
const SHORTEST: usize = 8;
/// A run of letters and digits in a secret is masked on its own from this length.
const SHORTEST_PART: usize = 12;

/// Texts that are overwritten with as many asterisks, so lengths stay true.
#[derive(Clone, Default)]
pub(super) struct Secrets(Arc<Vec<String>>);

/// Masks a body whose pieces may end in the middle of a secret.
#[derive(Debug)]
pub(super) struct Masker {
    secrets: Secrets,
    /// The end of the body so far, unmasked, since a secret may have started in it.
    recent: Vec<u8>,
    /// The last of those bytes, masked, which have not been passed on.
    held: Vec<u8>,
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        if secret.len() < SHORTEST {
            return;
        }
        // A key comes back in a link to the next page, or in JSON that escapes its slashes.
        let in_link: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        // However an answer escapes the punctuation, it leaves what is between.
        let parts = parts(secret).filter(|part| part.len() >= SHORTEST_PART && !is_plain(part));
        // Most JWTs start with the same header, those that an answer is bought for too.
        let is_jwt_header =
            |part: &str| part.starts_with("eyJ") && secret.contains(&format!("{part}.eyJ"));
        let parts = parts.filter(|part| !is_jwt_header(part));
        let forms = [secret.to_owned(), secret.replace('/', "\\/"), in_link];
        let secrets = Arc::make_mut(&mut self.0);
        for form in forms.into_iter().chain(parts.map(str::to_owned)) {
            if !secrets.contains(&form) {
                secrets.push(form);
            }
        }
        secrets.sort_by_key(|secret| Reverse(secret.len()));
    }

    /// Adds a header's value, and the parts of it that an upstream could show on their own.
    pub fn add_header(&mut self, value: &str) {
        self.add(value);
        let fields = value.split([' ', ';', ',']).map(|field| field.trim_matches('"'));
        for (name, field) in fields.filter_map(|field| field.split_once('=')) {
            if is_credential(name, field) {
                self.add(field.trim_matches('"'));
            }
        }
        let Some((scheme, token)) = value.split_once(' ') else { return };
        self.add(token.trim());
        if scheme.eq_ignore_ascii_case("basic")
            && let Ok(login) = BASE64_STANDARD.decode(token.trim())
            && let Some((user, password)) = String::from_utf8_lossy(&login).split_once(':')
        {
            self.add(if password.is_empty() { user } else { password });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mask(&self, bytes: &mut [u8]) {
        // All are found before any is overwritten, since two may overlap.
        let found = self.0.iter().flat_map(|secret| {
            memmem::find_iter(bytes, secret).map(|start| start..start + secret.len())
        });
        for place in found.collect::<Vec<_>>() {
            bytes[place].fill(b'*');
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
            Value::Object(fields) => {
                for (name, mut field) in mem::take(fields) {
                    self.mask_json(&mut field);
                    fields.insert(self.masked(name), field);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    pub fn masker(&self) -> Masker {
        Masker { secrets: self.clone(), recent: Vec::new(), held: Vec::new() }
    }
}

impl Masker {
    /// Holds back only an ending that could start a secret, so that events are not delayed.
    pub fn push(&mut self, piece: Bytes) -> Bytes {
        if self.secrets.is_empty() {
            return piece;
        }
        let mut bytes = [&self.recent[..], &piece].concat();
        let started = self.secrets.0.iter().map(String::as_bytes).filter_map(|secret| {
            (1..secret.len()).rfind(|length| bytes.ends_with(&secret[..*length]))
        });
        let doubtful = started.max().unwrap_or(0);
        let passed = self.recent.len() - self.held.len();
        let longest = self.secrets.0[0].len();
        self.recent = bytes[bytes.len().saturating_sub(2 * longest)..].to_vec();
        self.secrets.mask(&mut bytes);
        self.held = bytes.split_off(bytes.len() - doubtful);
        Bytes::from(bytes).slice(passed..)
    }

    /// What was held back, once the body has ended.
    pub fn finish(&mut self) -> Bytes {
        mem::take(&mut self.held).into()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets")
    }
}
