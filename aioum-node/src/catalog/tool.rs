//! A function that is sold by the call.

use std::{fmt, future, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::Upstream;

type Handler = dyn Fn(&str) -> BoxFuture<'static, Result<ToolResult, ToolError>> + Send + Sync;

/// An MCP tool.
///
/// A call is billed only if the tool returns a result that is not an error. One that panics or runs
/// out of time costs its buyer nothing. A tool must not block its thread: move such work to
/// [`tokio::task::spawn_blocking`].
#[derive(Clone)]
pub struct Tool {
    /// Its entry in `tools/list`.
    pub(crate) definition: Map<String, Value>,
    pub(crate) pure: bool,
    /// Where it runs, if an HTTP server runs it.
    pub(crate) upstream: Option<Upstream>,
    handler: Arc<Handler>,
}

/// What a tool answers: the `result` of MCP's `tools/call`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolResult {
    /// The text of a JSON object.
    pub(crate) json: Vec<u8>,
    pub(crate) is_error: bool,
}

/// Why a tool has no answer. The buyer reads these words, and is not billed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ToolError(String);

impl Tool {
    /// A tool whose arguments are read as `A`. Arguments that do not fit never reach `handler`.
    pub fn new<A, F>(name: &str, handler: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned,
        F: Future<Output = Result<ToolResult, ToolError>> + Send + 'static,
    {
        let handler = Arc::new(move |arguments: &str| match serde_json::from_str(arguments) {
            Ok(arguments) => handler(arguments).boxed(),
            Err(error) => future::ready(Err(ToolError(format!("bad arguments: {error}")))).boxed(),
        });
        let tool = Self { definition: Map::new(), pure: false, upstream: None, handler };
        tool.with("name", name).input_schema(json!({"type": "object"}))
    }

    /// Says what it does, for people and models.
    pub fn description(self, description: impl Into<String>) -> Self {
        self.with("description", description.into())
    }

    /// Gives the JSON Schema of its arguments.
    pub fn input_schema(self, schema: Value) -> Self {
        self.with("inputSchema", schema)
    }

    /// Gives the JSON Schema of what it answers with [`ToolResult::structured`].
    pub fn output_schema(self, schema: Value) -> Self {
        self.with("outputSchema", schema)
    }

    /// States that it changes nothing and costs nothing to run twice, which saves a disk flush a
    /// call. Any other tool starts at most once for each call, across crashes too.
    pub fn pure(self) -> Self {
        Self { pure: true, ..self }
    }

    /// States that it runs at this URL, so that no API listing of the same server sells that path.
    pub fn served_by(self, upstream: &Upstream) -> Self {
        Self { upstream: Some(upstream.clone()), ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.definition["name"].as_str().unwrap_or_default()
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.definition.insert(key.to_owned(), value.into());
        self
    }

    pub(crate) async fn run(&self, arguments: &str, limit: Duration) -> ToolResult {
        let run = AssertUnwindSafe(async { (self.handler)(arguments).await }).catch_unwind();
        let failure = match tokio::time::timeout(limit, run).await {
            Ok(Ok(Ok(result))) => return result,
            Ok(Ok(Err(error))) => return ToolResult::error(&error.0),
            Ok(Err(_)) => "the tool crashed".to_owned(),
            Err(_) => format!("the tool did not answer within {limit:?}"),
        };
        tracing::warn!(tool = self.name(), "{failure}");
        ToolResult::error(&failure)
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.name()).finish()
    }
}

impl ToolResult {
    /// One piece of text.
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::of_text(text.as_ref(), false)
    }

    /// A JSON object, as `structuredContent` and as text.
    pub fn structured(value: Value) -> Self {
        let content = json!([{"type": "text", "text": value.to_string()}]);
        Self::new(
            [("content".into(), content), ("structuredContent".into(), value)]
                .into_iter()
                .collect(),
        )
    }

    /// Any result that MCP allows. With `isError` true, it is not billed.
    pub fn new(result: Map<String, Value>) -> Self {
        let is_error = result.get("isError") == Some(&Value::Bool(true));
        Self { json: Value::Object(result).to_string().into(), is_error }
    }

    pub(crate) fn error(words: &str) -> Self {
        Self::of_text(words, true)
    }

    fn of_text(text: &str, is_error: bool) -> Self {
        let mut json = Vec::with_capacity(text.len() + 64);
        json.extend_from_slice(br#"{"content":[{"type":"text","text":"#);
        text.serialize(&mut serde_json::Serializer::new(&mut json)).expect("text is JSON");
        json.extend_from_slice(if is_error { br#"}],"isError":true}"# } else { b"}]}" });
        Self { json, is_error }
    }
}

impl ToolError {
    /// An error with those words.
    pub fn new(words: impl fmt::Display) -> Self {
        Self(words.to_string())
    }
}
