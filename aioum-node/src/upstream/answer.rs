//! An upstream's answer, whole or still arriving.

use std::time::Duration;

use aioum_chain::http::describe;
use axum::{
    body::Bytes,
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{CONTENT_LENGTH, CONTENT_TYPE},
    },
};
use serde_json::json;
use tokio::time::{self, Instant};

use super::{Secrets, model::EventWatch, secrets::Masker};
use crate::Limits;

/// An answer up to this long is read whole, so that its receipt can go with it.
const WHOLE_BYTES: usize = 1 << 20;
/// How long an answer of unknown length has to turn out whole.
const WHOLE_WAIT: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// As much of the body as has come.
    pub body: Bytes,
    /// `None` if that is all.
    pub rest: Option<Box<Rest>>,
}

/// The part of a body that is still to come.
#[derive(Debug)]
pub(crate) struct Rest {
    response: reqwest::Response,
    secrets: Secrets,
    masker: Masker,
    events: Option<EventWatch>,
    silence: Duration,
    heard_at: Instant,
    ends_by: Instant,
    ended: bool,
}

/// Why a body did not reach its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Break {
    #[error("the upstream failed")]
    Failed,
    #[error("the upstream did not answer in time")]
    Silent,
    #[error("the answer went on for longer than the node allows")]
    Endless,
    #[error("the node has no room to hold so long an answer until it is paid for")]
    NoRoom,
}

impl Answer {
    /// The node's own answer, in the shape that OpenAI's clients read.
    pub fn error(status: StatusCode, words: impl ToString) -> Self {
        let body = json!({"error": {"message": words.to_string()}}).to_string().into();
        let headers = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
        Self { status, headers: headers.into_iter().collect(), body, rest: None }
    }

    /// Reads as much as is worth waiting for. `is_model` checks how a stream of events ends.
    pub(super) async fn read(
        response: reqwest::Response,
        headers: HeaderMap,
        secrets: &Secrets,
        is_model: bool,
        limits: &Limits,
    ) -> Result<Self, Break> {
        let (status, length, now) = (response.status(), response.content_length(), Instant::now());
        let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
        let is_events = content_type.starts_with(b"text/event-stream");
        let failed = status.as_u16() >= 400;
        let mut rest = Box::new(Rest {
            response,
            secrets: secrets.clone(),
            masker: secrets.masker(),
            events: (is_model && is_events && !failed).then(EventWatch::default),
            silence: limits.call_timeout,
            heard_at: now,
            ends_by: now + limits.stream_timeout,
            ended: false,
        });
        let wait = match length {
            _ if failed => limits.stream_timeout,
            Some(length) if length <= WHOLE_BYTES as u64 => limits.stream_timeout,
            None if !is_events => WHOLE_WAIT,
            _ => return Ok(Self { status, headers, body: Bytes::new(), rest: Some(rest) }),
        };
        let (mut headers, mut body, mut whole) = (headers, Vec::new(), false);
        while !whole && body.len() <= WHOLE_BYTES {
            let Ok(piece) = time::timeout_at(now + wait, rest.next()).await else { break };
            match piece? {
                Some(piece) => body.extend_from_slice(&piece),
                None => whole = true,
            }
        }
        // An error is free, so it is cut short and not streamed.
        if failed && !whole {
            headers.remove(CONTENT_LENGTH);
        }
        Ok(Self { status, headers, body: body.into(), rest: (!whole && !failed).then_some(rest) })
    }
}

impl Rest {
    /// The next piece, or `None` at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Break> {
        while !self.ended {
            if Instant::now() >= self.ends_by {
                return Err(Break::Endless);
            }
            let piece = time::timeout_at(self.heard_at + self.silence, self.response.chunk()).await;
            let piece = piece.map_err(|_| Break::Silent)?.map_err(|e| failed(e, &self.secrets))?;
            self.heard_at = Instant::now();
            let Some(piece) = piece.map(|piece| self.masker.push(piece)) else {
                self.ended = true;
                break;
            };
            if !piece.is_empty() {
                self.events.iter_mut().for_each(|events| events.push(&piece));
                return Ok(Some(piece));
            }
        }
        match (self.masker.finish(), &self.events) {
            (None, Some(events)) if !events.ended_well() => Err(Break::Failed),
            (last, _) => Ok(last),
        }
    }

    /// False while a model has sent only comments, or if it has sent an error.
    pub fn is_under_way(&self) -> bool {
        self.events.as_ref().is_none_or(EventWatch::is_under_way)
    }

    /// Starts the wait for the upstream anew, after a delay that was not its fault.
    pub fn resume(&mut self) {
        self.heard_at = Instant::now();
    }
}

impl From<Break> for Answer {
    fn from(cause: Break) -> Self {
        let status = match cause {
            Break::Failed => StatusCode::BAD_GATEWAY,
            Break::Silent | Break::Endless => StatusCode::GATEWAY_TIMEOUT,
            Break::NoRoom => StatusCode::SERVICE_UNAVAILABLE,
        };
        tracing::warn!("a call is not billed, because {cause}");
        Self::error(status, format!("{cause}, so the call is not billed"))
    }
}

pub(super) fn failed(error: reqwest::Error, secrets: &Secrets) -> Break {
    tracing::warn!(error = secrets.masked(describe(error)), "a request to an upstream failed");
    Break::Failed
}
