//! The contracts' errors that a payer can meet, as sentences.

use std::time::{Duration, UNIX_EPOCH};

use crate::Revert;

/// The last second of the year 9999, where RFC 3339 ends.
const LAST_TIME: u64 = 253_402_300_799;

#[rustfmt::skip]
const SENTENCES: &[(&str, &str)] = &[
    ("NodeAtCapacity", "operator {operator} has all the sessions that its stake allows"),
    ("PriceAboveMax", "the service's price has risen since it was read"),

    ("NoArbitrator", "governance has named no arbitrator, so no dispute can be raised"),
    ("UnknownSession", "there is no session {sessionId}"),
    ("NotSessionClient", "only the session's client {client} may dispute it, not {sender}"),
    ("AlreadyDisputed", "session {sessionId} has been disputed already, and can be only once"),
    ("DisputeWindowClosed", "the session closed at {closedAt:time}, and could be disputed until {endedAt:time}"),
];

impl Revert {
    /// The error as a sentence with its figures, if it is one that a payer can meet.
    pub fn sentence(&self) -> Option<String> {
        self.sentence_from(SENTENCES, |_, _| None)
    }

    /// The same from another table of names and sentences.
    ///
    /// `{field}` is one of the error's figures, and `{field:time}` a timestamp. For any other
    /// `{field:kind}`, `write` is given the figure and the kind.
    pub fn sentence_from(
        &self,
        table: &[(&str, &str)],
        write: impl Fn(&str, &str) -> Option<String>,
    ) -> Option<String> {
        let (_, template) = table.iter().find(|(name, _)| Some(*name) == self.name())?;
        let mut parts = template.split('{');
        let mut sentence = parts.next()?.to_owned();
        for part in parts {
            let (slot, rest) = part.split_once('}')?;
            let (field, kind) = slot.split_once(':').unwrap_or((slot, ""));
            let figure = self.field(field)?;
            let written =
                if kind == "time" { figure.parse().ok().map(rfc3339) } else { write(figure, kind) };
            sentence += written.as_deref().unwrap_or(figure);
            sentence += rest;
        }
        Some(sentence)
    }
}

/// A second on the chain's clock, as people read it.
pub fn rfc3339(second: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_secs(second.min(LAST_TIME));
    humantime::format_rfc3339_seconds(time).to_string()
}
