//! An MCP server whose tools are sold, and the connection that is kept to it.

use std::{
    env,
    ffi::OsString,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use aioum_chain::{Url, http};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CallToolRequest, CallToolRequestParams, ProtocolVersion, ServerResult},
    service::{
        ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RequestHandle, RunningService,
    },
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Map, Value, json};
use tokio::{process::Command, runtime::Handle, sync::watch, task::JoinHandle, time};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Secrets, Upstream, UpstreamError};
use crate::{Tool, ToolError, ToolResult};

/// All that a child inherits. The rest of the environment may hold the operator's keys.
const INHERITED: [&str; 10] =
    ["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];
/// Parts of the names of variables that hold credentials. Masking a setting would spoil answers.
const SECRET_NAMES: [&str; 7] = ["AUTH", "COOKIE", "CREDENTIAL", "KEY", "PASS", "SECRET", "TOKEN"];
/// Long enough for `npx` to fetch a package.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_REQUESTS: usize = 256;

type Connection = RunningService<RoleClient, ()>;

/// A program that speaks MCP on its standard input and output.
#[derive(Clone)]
pub struct McpCommand {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    secrets: Secrets,
}

/// A connected MCP server. If it dies it is started again, until it is closed or it and all its
/// tools are dropped.
#[derive(Debug)]
pub struct McpServer {
    name: Option<String>,
    tools: Vec<Tool>,
    closing: CancellationToken,
    supervisor: JoinHandle<()>,
}

#[derive(Debug)]
enum Source {
    Command(McpCommand),
    Url(Upstream),
}

#[derive(Debug)]
struct Link {
    peer: watch::Receiver<Peer<RoleClient>>,
    secrets: Secrets,
    _closing: DropGuard,
}

/// Tells the server when nobody waits for its answer any more.
struct Awaited(Option<RequestHandle<RoleClient>>);

impl McpCommand {
    /// The program, which gets only basic variables such as `PATH` and `HOME`.
    pub fn new(
        program: impl Into<OsString>,
        args: impl IntoIterator<Item: Into<OsString>>,
    ) -> Self {
        let env = INHERITED.iter().filter_map(|name| Some((name.into(), env::var_os(name)?)));
        let (program, args) = (program.into(), args.into_iter().map(Into::into).collect());
        Self { program, args, env: env.collect(), secrets: Secrets::default() }
    }

    /// Gives it another variable. A URL's password is masked in answers, and so is the whole value
    /// under a name such as `API_KEY`.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        let (name, value): (OsString, OsString) = (name.into(), value.into());
        let (upper, text) = (name.to_string_lossy().to_uppercase(), value.to_string_lossy());
        if SECRET_NAMES.iter().any(|part| upper.contains(part)) {
            self.secrets.add(text.trim());
        }
        if let Some(password) = Url::parse(&text).ok().as_ref().and_then(Url::password) {
            self.secrets.add(password);
        }
        self.env.push((name, value));
        self
    }

    /// Masks this text wherever it appears in an answer.
    pub fn secret(mut self, text: &str) -> Self {
        self.secrets.add(text);
        self
    }

    fn spawn(&self) -> Result<TokioChildProcess, UpstreamError> {
        let mut command = Command::new(&self.program);
        command.args(&self.args).env_clear().envs(self.env.iter().cloned()).kill_on_drop(true);
        let child = TokioChildProcess::builder(command).max_line_length(MAX_MESSAGE_BYTES).spawn();
        child.map(|(child, _)| child).map_err(|error| UpstreamError::Spawn {
            program: self.program.display().to_string(),
            reason: error.to_string(),
        })
    }
}

impl McpServer {
    /// Starts a program, and lists its tools.
    pub async fn spawn(command: McpCommand) -> Result<Self, UpstreamError> {
        Self::start(Source::Command(command)).await
    }

    /// Connects to a Streamable HTTP endpoint, and lists its tools.
    pub async fn connect(upstream: Upstream) -> Result<Self, UpstreamError> {
        Self::start(Source::Url(upstream)).await
    }

    /// What the server calls itself.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The tools that it had when it started.
    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// Disconnects, and waits until a program has ended.
    pub async fn close(self) {
        self.closing.cancel();
        drop(self.supervisor.await);
    }

    async fn start(source: Source) -> Result<Self, UpstreamError> {
        let connection = source.connect().await?;
        let listed = time::timeout(CONNECT_TIMEOUT, connection.list_all_tools()).await;
        let listed = listed.map_err(|e| source.failed(e))?.map_err(|e| source.failed(e))?;
        let info = json!(connection.peer_info().as_deref());
        let (peers, peer) = watch::channel(connection.peer().clone());
        let (closing, secrets) = (CancellationToken::new(), source.secrets().clone());
        let link = Arc::new(Link { peer, secrets, _closing: closing.clone().drop_guard() });
        let tools = listed.into_iter().map(|listed| {
            let (link, name, mut definition) = (link.clone(), listed.name.clone(), json!(listed));
            link.secrets.mask_json(&mut definition);
            let mut tool = Tool::new(&listed.name, move |arguments| {
                link.clone()
                    .call(CallToolRequestParams::new(name.clone()).with_arguments(arguments))
            });
            tool.definition.extend(definition.as_object().cloned().unwrap_or_default());
            tool
        });
        Ok(Self {
            name: info["serverInfo"]["name"].as_str().map(str::to_owned),
            tools: tools.collect(),
            supervisor: tokio::spawn(source.supervise(connection, peers, closing.clone())),
            closing,
        })
    }
}

impl Source {
    async fn supervise(
        self,
        mut connection: Connection,
        peers: watch::Sender<Peer<RoleClient>>,
        closing: CancellationToken,
    ) {
        let mut pause = FIRST_PAUSE;
        loop {
            let (since, disconnect) = (Instant::now(), connection.cancellation_token());
            let mut ended = std::pin::pin!(connection.waiting());
            if closing.run_until_cancelled(&mut ended).await.is_none() {
                disconnect.cancel();
                return drop(ended.await);
            }
            tracing::warn!("an MCP server has stopped, and is being started again");
            if since.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            let Some(next) = closing.run_until_cancelled(self.reconnect(&mut pause)).await else {
                return;
            };
            peers.send_replace(next.peer().clone());
            connection = next;
        }
    }

    async fn reconnect(&self, pause: &mut Duration) -> Connection {
        loop {
            time::sleep(*pause).await;
            *pause = LONGEST_PAUSE.min(*pause * 2);
            match self.connect().await {
                Ok(connection) => return connection,
                Err(error) => tracing::warn!(%error, "an MCP server did not start"),
            }
        }
    }

    /// A server of the newest revision alone refuses `initialize`, and old ones may die of a probe.
    async fn connect(&self) -> Result<Connection, UpstreamError> {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let either = async {
            match self.open(ClientLifecycleMode::Initialize).await {
                Err(first) => self
                    .open(ClientLifecycleMode::Discover { preferred_versions })
                    .await
                    .or(Err(first)),
                connection => connection,
            }
        };
        time::timeout(CONNECT_TIMEOUT, either)
            .await
            .map_err(|_| self.failed("it does not answer"))?
    }

    async fn open(&self, mode: ClientLifecycleMode) -> Result<Connection, UpstreamError> {
        let opened = match self {
            Self::Command(command) => ().serve_with_lifecycle(command.spawn()?, mode).await,
            Self::Url(Upstream { url, headers, .. }) => {
                let client = http::client_builder().default_headers(headers.clone()).build();
                let client = client.map_err(|error| self.failed(error))?;
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .max_concurrent_requests(MAX_REQUESTS)
                    .max_json_response_size(MAX_MESSAGE_BYTES)
                    .max_sse_event_size(MAX_MESSAGE_BYTES)
                    .reinit_on_expired_session(true);
                let transport = StreamableHttpClientTransport::with_client(client, config);
                ().serve_with_lifecycle(transport, mode).await
            }
        };
        opened.map_err(|error| self.failed(error))
    }

    fn secrets(&self) -> &Secrets {
        match self {
            Self::Command(McpCommand { secrets, .. }) | Self::Url(Upstream { secrets, .. }) => {
                secrets
            }
        }
    }

    fn failed(&self, error: impl fmt::Display) -> UpstreamError {
        UpstreamError::Mcp(self.secrets().masked(error))
    }
}

impl Link {
    async fn call(self: Arc<Self>, params: CallToolRequestParams) -> Result<ToolResult, ToolError> {
        let result = match self.ask(params).await {
            Ok(ServerResult::CallToolResult(result)) => result,
            Ok(_) => {
                return Err(ToolError::new("the tool wants more input than one call can give"));
            }
            Err(ServiceError::McpError(error)) => {
                return Err(ToolError::new(self.secrets.masked(error.message)));
            }
            Err(error) => {
                tracing::warn!(
                    error = self.secrets.masked(error),
                    "a call to an MCP server failed"
                );
                return Err(ToolError::new("the tool's server failed"));
            }
        };
        let mut result = json!(result);
        self.secrets.mask_json(&mut result);
        let mut fields = if let Value::Object(fields) = result { fields } else { Map::new() };
        // The buyer's revision decides whether it is there.
        fields.remove("resultType");
        Ok(ToolResult::new(fields))
    }

    async fn ask(&self, params: CallToolRequestParams) -> Result<ServerResult, ServiceError> {
        let mut peers = self.peer.clone();
        let live =
            peers.wait_for(|peer| !peer.is_transport_closed()).await.map(|peer| peer.clone());
        let (peer, request) =
            (live.or(Err(ServiceError::TransportClosed))?, CallToolRequest::new(params));
        let sent = peer.send_cancellable_request(request.into(), PeerRequestOptions::no_options());
        let mut awaited = Awaited(None);
        let answer = (&mut awaited.0.insert(sent.await?).rx).await;
        awaited.0 = None;
        answer.unwrap_or(Err(ServiceError::TransportClosed))
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if let Some((request, runtime)) = self.0.take().zip(Handle::try_current().ok()) {
            runtime.spawn(time::timeout(LONGEST_PAUSE, request.cancel(None)));
        }
    }
}

impl fmt::Debug for McpCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpCommand").field(&self.program).finish()
    }
}
