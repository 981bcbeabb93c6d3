//! Telling an operator's credentials from its ordinary settings.

/// Words that make a name a credential's.
const WORDS: [&str; 12] = [
    "accesskey",
    "apikey",
    "appid",
    "appkey",
    "bearer",
    "jwt",
    "key",
    "keys",
    "pass",
    "pwd",
    "session",
    "sig",
];
/// The same, also at the end of a longer word, as in `PGPASSWORD`.
const ENDINGS: [&str; 12] = [
    "auth",
    "authentication",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "signature",
    "token",
];
/// Words in the names of settings that are public however their values look.
const PUBLIC: [&str; 5] = ["accept", "agent", "content", "format", "version"];

/// A number of up to so many digits is a date or an id, and too short for a key.
const LONGEST_NUMBER: usize = 10;
/// A port, or a part such as `v2` or `70b`, is too short to be told from a word.
const SHORT_PART: usize = 5;
/// As many as the digits of `127.0.0.1:65535`.
const MOST_IN_SHORT_PARTS: usize = 11;
const LONGEST_WORD: usize = 20;
/// As in "strengths". Random letters soon have more.
const MOST_CONSONANTS: usize = 5;

/// Whether the value of a header, query parameter or variable has to be kept from buyers.
///
/// It has to if the name says so, as `X-Api-Key` does, or if the value is not made of words and
/// small numbers, as `production` and `eu-west-1` are.
pub fn is_credential(name: &str, value: &str) -> bool {
    has_credential_word(name)
        || (!is_public(name) && (has_credential_word(value) || !is_plain(value)))
}

/// Whether a name is about the form of a request, as `Accept` and `api-version` are.
pub(super) fn is_public(name: &str) -> bool {
    words(name).any(|word| PUBLIC.contains(&word.as_str()))
}

fn has_credential_word(text: &str) -> bool {
    words(text).any(|word| {
        WORDS.contains(&word.as_str()) || ENDINGS.iter().any(|ending| word.ends_with(ending))
    })
}

/// Whether a text could turn up in an answer by chance.
pub(super) fn is_plain(text: &str) -> bool {
    let is_number = text.len() <= LONGEST_NUMBER && text.bytes().all(|byte| byte.is_ascii_digit());
    // A key may be written in short groups, as `A7F3-9C2E-41B8-D605` is.
    let others: Vec<_> = parts(text).filter(|part| !is_words(part)).collect();
    let other_bytes: usize = others.iter().map(|part| part.len()).sum();
    is_number
        || (other_bytes <= MOST_IN_SHORT_PARTS
            && others.iter().all(|part| part.len() <= SHORT_PART))
}

/// Whether it reads as a word, or as several in camel case.
fn is_words(part: &str) -> bool {
    let is_consonant = |c: char| c.is_ascii() && !"aeiouy".contains(c);
    words(part).all(|word| {
        (2..=LONGEST_WORD).contains(&word.chars().count())
            && word.chars().all(char::is_alphabetic)
            && word.split(|c| !is_consonant(c)).all(|run| run.len() <= MOST_CONSONANTS)
    }) && words(part).count() <= part.len().div_ceil(4)
}

/// The runs of letters and digits.
pub(super) fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty())
}

/// The words of `x-api-key`, `X_API_KEY` or `xApiKey`, in lower case.
fn words(text: &str) -> impl Iterator<Item = String> {
    parts(text).flat_map(|part| {
        let letters: Vec<_> = part.chars().collect();
        let words = letters.chunk_by(|one, next| !(one.is_lowercase() && next.is_uppercase()));
        words.map(|word| String::from_iter(word).to_lowercase()).collect::<Vec<_>>()
    })
}
