//! What keeps a flat price safe for a model behind an OpenAI-compatible API.

use std::time::Duration;

use aioum_chain::http;
use axum::http::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Upstream, UpstreamError};

/// Each path that is sold, with the field that limits its answer.
const PATHS: [(&str, Option<&str>); 3] = [
    ("/chat/completions", Some("max_completion_tokens")),
    ("/completions", Some("max_tokens")),
    ("/embeddings", None),
];
/// The names under which servers take that limit.
const LENGTHS: [&str; 3] = ["max_completion_tokens", "max_tokens", "n_predict"];
/// Fields that multiply the work.
const COPIES: [&str; 3] = ["n", "best_of", "n_cmpl"];
/// Fields that choose another model, or a dearer way to run this one.
const UPGRADES: [&str; 3] = ["models", "service_tier", "web_search_options"];

const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LIST_BYTES: usize = 16 << 20;
/// How much of a stream's end is looked at.
const TAIL_BYTES: usize = 16 * 1024;

/// The one model that a listing sells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    /// Its name at the upstream, and for buyers.
    pub name: String,
    /// The most tokens that one call may generate.
    pub max_tokens: u64,
}

impl Model {
    /// The model of that name, with at most 4,096 tokens a call.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), max_tokens: 4096 }
    }

    /// The model of an upstream that has only one.
    pub async fn only_one_of(upstream: &Upstream) -> Result<Self, UpstreamError> {
        #[derive(Deserialize)]
        struct List {
            data: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            id: String,
        }
        let request = http::client().get(upstream.url_of("/models", None)).timeout(LIST_TIMEOUT);
        let body = async {
            let response = request.headers(upstream.headers.clone()).send().await?;
            http::read_body(response.error_for_status()?, MAX_LIST_BYTES).await
        };
        let failed = |words: String| UpstreamError::ModelList(upstream.secrets.masked(words));
        let body = body.await.map_err(|error| failed(http::describe(error)))?;
        let list = serde_json::from_slice::<List>(&body.unwrap_or_default());
        match &list.map_err(|error| failed(error.to_string()))?.data[..] {
            [only] => Ok(Self::new(&only.id)),
            all => Err(UpstreamError::WhichModel(all.len())),
        }
    }

    /// The answer to `GET /models`.
    pub(crate) fn list(&self) -> Value {
        let entry = json!({"id": self.name, "object": "model", "created": 0, "owned_by": "aioum"});
        json!({"object": "list", "data": [entry]})
    }

    /// The body to send on: one answer of this model, of bounded length.
    pub(super) fn confine(
        &self,
        method: &Method,
        path: &str,
        body: &[u8],
    ) -> Result<Vec<u8>, String> {
        let sold = PATHS.iter().find(|(sold, _)| *sold == path && method == Method::POST);
        let (_, length) = sold.ok_or("POST to /chat/completions, /completions or /embeddings")?;
        let mut request: Map<String, Value> = serde_json::from_slice(body)
            .map_err(|e| format!("the body is not a JSON object: {e}"))?;
        request.retain(|_, value| !value.is_null());
        if *request.entry("model").or_insert(json!(self.name)) != *self.name {
            return Err(format!("this listing sells the model {:?}", self.name));
        }
        let prompts = request.get("prompt").and_then(Value::as_array);
        let many_prompts =
            prompts.is_some_and(|all| all.len() > 1 && !all.iter().all(Value::is_u64));
        if many_prompts || COPIES.iter().filter_map(|name| request.get(*name)).any(|n| n != 1) {
            return Err("a call buys one answer to one prompt".into());
        } else if let Some(name) = UPGRADES.iter().find(|name| request.contains_key(**name)) {
            return Err(format!("`{name}` is not part of this listing"));
        }
        for (_, asked) in request.iter_mut().filter(|(name, _)| LENGTHS.contains(&name.as_str())) {
            // Some servers take zero or a negative number for no limit.
            let tokens = asked.as_u64().filter(|tokens| (1..=self.max_tokens).contains(tokens));
            *asked = tokens.unwrap_or(self.max_tokens).into();
        }
        if let Some(name) = length.filter(|_| !request.contains_key("max_tokens")) {
            request.entry(name).or_insert(self.max_tokens.into());
        }
        Ok(Value::Object(request).to_string().into())
    }
}

/// A model that fails after its first token has already sent status 200, and says so in an event.
#[derive(Debug, Default)]
pub(super) struct EventWatch {
    tail: Vec<u8>,
}

impl EventWatch {
    pub fn push(&mut self, piece: &[u8]) {
        self.tail.extend_from_slice(piece);
        if self.tail.len() > 2 * TAIL_BYTES {
            self.tail.drain(..self.tail.len() - TAIL_BYTES);
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.went_well(|_, event| event.is_object())
    }

    pub fn ended_well(&self) -> bool {
        self.went_well(|data, event| {
            data == "[DONE]" || event["choices"][0]["finish_reason"].is_string()
        })
    }

    /// Whether some event is the `awaited` one, and none is an error.
    fn went_well(&self, awaited: impl Fn(&str, &Value) -> bool) -> bool {
        let mut seen = false;
        for line in String::from_utf8_lossy(&self.tail).lines() {
            let Some(data) = line.strip_prefix("data:").map(str::trim) else { continue };
            let event: Value = serde_json::from_str(data).unwrap_or_default();
            if !event["error"].is_null() {
                return false;
            }
            seen |= awaited(data, &event);
        }
        seen
    }
}
