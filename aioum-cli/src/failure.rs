//! Why a command failed, as one sentence and an exit code.

use std::{any::Any, error::Error, fmt::Display, io::ErrorKind::FileTooLarge};

use aioum_chain::{FilingError, keys};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use serde::Serialize;

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// What a script needs to know about a failure. The number is the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Failed = 1,
    /// The command line is wrong.
    Usage = 2,
    /// A contract, a node or a limit said no.
    Refused = 3,
    /// Something was sent, and may still take effect.
    OutcomeUnknown = 4,
    /// The preview was not confirmed.
    NotConfirmed = 5,
    Interrupted = 130,
}

/// Any error converts to this with `?`.
#[derive(Debug, Serialize)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
}

impl Failure {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Kind::Usage, message)
    }

    /// The parser's complaint and its tips on one line, without what may be a credential.
    pub fn from_clap(error: &clap::Error) -> Self {
        let mut text = error.render().to_string();
        if let Some(typed) = rejected_word(error).filter(|typed| may_hold_secret(typed)) {
            text = text.replace(typed, "***");
        }
        let paragraphs = text.trim_start_matches("error: ").split("\n\n");
        let said =
            paragraphs.take_while(|p| !p.starts_with("Usage:") && !p.starts_with("For more"));
        let lines = said.map(|p| p.split_whitespace().collect::<Vec<_>>().join(" "));
        let line = lines.chain(["see --help".into()]).collect::<Vec<_>>().join("; ");
        let words = line.split(|letter: char| !letter.is_ascii_alphanumeric());
        let keys = words.filter(|word| keys::from_hex(word).is_ok());
        Self::usage(keys.fold(line.clone(), |line, key| line.replace(key, "***")))
    }
}

/// What was typed, and is repeated in the parser's complaint.
fn rejected_word(error: &clap::Error) -> Option<&str> {
    let part = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => ContextKind::InvalidValue,
    };
    match error.get(part)? {
        ContextValue::String(typed) => Some(typed),
        _ => None,
    }
}

/// A URL, a header, a variable, or a word as long as a token that has slipped out of its quotes.
fn may_hold_secret(typed: &str) -> bool {
    const SHORTEST_TOKEN: usize = 20;
    typed.contains([':', '@', '=']) || (typed.len() >= SHORTEST_TOKEN && !typed.starts_with("--"))
}

impl<E: Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(kind_of(&error), error)
    }
}

fn kind_of(error: &dyn Any) -> Kind {
    let on_chain = error.downcast_ref().map(kind_on_chain);
    let in_filing = error.downcast_ref().map(kind_in_filing);
    on_chain.or(in_filing).or(error.downcast_ref().map(kind_in_role)).unwrap_or(Kind::Failed)
}

fn kind_in_filing(error: &FilingError) -> Kind {
    match error {
        FilingError::Unreadable { cause, .. } if cause.kind() != FileTooLarge => Kind::Failed,
        FilingError::Uri(_) => Kind::Usage,
        FilingError::Chain(error) => kind_on_chain(error),
        _ => Kind::Refused,
    }
}

fn kind_in_role(error: &aioum_trust::Error) -> Kind {
    use aioum_trust::Error;
    match error {
        Error::Reverted(_) | Error::Refused(_) => Kind::Refused,
        Error::Partly { cause, .. } => kind_in_role(cause),
        Error::Action(_) => Kind::Usage,
        Error::Store(_) => Kind::Failed,
        Error::Chain(error) => kind_on_chain(error),
    }
}

fn kind_on_chain(error: &aioum_chain::Error) -> Kind {
    match error {
        aioum_chain::Error::Reverted(_) => Kind::Refused,
        aioum_chain::Error::Unconfirmed { .. } => Kind::OutcomeUnknown,
        _ => Kind::Failed,
    }
}
