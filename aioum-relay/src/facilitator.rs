//! The facilitator's settings, routes and life.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use aioum_chain::{Chain, Sender, SenderOptions};
use aioum_core::{
    Address, Asset, Signer, Units,
    relay::{Relayed, RelayedReply},
};
use aioum_serve::{BindError, Server, bind, loopback};
use axum::{
    Json, Router,
    extract::{ConnectInfo, Request, State},
    http::{Method, StatusCode},
    routing::get,
};
use serde_json::{Value, json};

use crate::{Limits, gate::Gate, refusal::Refusal, relay::Relay};

/// The facilitator's usual port.
pub const FACILITATOR_PORT: u16 = 8547;

const ETHER: Units = 10u128.pow(18);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// How to run a facilitator.
#[derive(Clone, Debug)]
pub struct FacilitatorConfig {
    /// The chain that it sends to.
    pub chain: Chain,
    /// The key that pays gas. It needs ETH and nothing else.
    pub signer: Arc<dyn Signer>,
    /// The folder for its store, which holds its transactions and what they have cost.
    pub state_dir: PathBuf,
    /// Where it listens.
    pub listen: SocketAddr,
    /// The tokens whose sessions it opens and tops up.
    pub assets: Vec<Asset>,
    /// What callers may ask of it.
    pub limits: Limits,
    /// What it may spend on gas.
    pub gas: SenderOptions,
}

impl FacilitatorConfig {
    /// On loopback at the usual port, for USDC and USDT, with a gas budget of 0.05 ETH a day
    /// (100 ETH on the devnet).
    pub fn new(chain: Chain, signer: Arc<dyn Signer>, state_dir: impl Into<PathBuf>) -> Self {
        let budget = if chain.network().is_devnet() { 100 * ETHER } else { ETHER / 20 };
        let gas = SenderOptions {
            daily_gas_budget: Some(budget),
            // About three times an open, which leaves a smart account room to check a passkey.
            max_gas: 1_000_000,
            timeout: Duration::from_secs(60),
            ..SenderOptions::default()
        };
        Self {
            chain,
            signer,
            state_dir: state_dir.into(),
            listen: loopback(FACILITATOR_PORT),
            assets: vec![Asset::Usdc, Asset::Usdt],
            limits: Limits::default(),
            gas,
        }
    }
}

/// Why a facilitator did not start.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each is the error of that step")]
pub enum StartError {
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error(transparent)]
    Sender(#[from] aioum_chain::Error),
}

/// A running facilitator. Dropping it stops it at once, and the next start resumes its work.
#[derive(Debug)]
pub struct Facilitator {
    server: Server,
    relayer: Address,
}

#[derive(Debug)]
struct App {
    gate: Gate,
    relay: Relay,
}

impl Facilitator {
    /// Opens the store, resumes unfinished transactions, and serves.
    pub async fn start(config: FacilitatorConfig) -> Result<Self, StartError> {
        let FacilitatorConfig { chain, signer, state_dir, listen, assets, limits, gas } = config;
        let listener = bind(listen).await?;
        let sender =
            Sender::open(chain, signer, &state_dir.join("transactions.sqlite"), gas).await?;
        let relayer = sender.address();
        let routes = Router::new()
            .route("/health", get(async move || health(relayer)))
            .fallback(relay)
            .with_state(Arc::new(App { gate: Gate::new(limits), relay: Relay { sender, assets } }));
        Ok(Self { server: Server::start(listener, routes), relayer })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// The same as a URL.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// The account that pays the gas.
    pub fn relayer(&self) -> Address {
        self.relayer
    }

    /// Stops, after giving the requests under way ten seconds to finish.
    pub async fn shutdown(self) {
        self.server.shutdown(SHUTDOWN_GRACE).await;
    }
}

fn health(relayer: Address) -> Json<Value> {
    Json(json!({"ok": true, "relayer": relayer.to_string()}))
}

async fn relay(
    State(app): State<Arc<App>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
) -> Result<Json<RelayedReply>, Refusal> {
    let (head, body) = request.into_parts();
    app.gate.count(peer.ip(), &head.headers)?;
    let body = app.gate.read(body).await?;
    let relayed = match Relayed::parse(head.uri.path(), &body) {
        None => Err(Refusal::new(StatusCode::NOT_FOUND, "there is no such route")),
        Some(_) if head.method != Method::POST => {
            Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes POST"))
        }
        Some(parsed) => {
            parsed.map_err(|error| Refusal::bad(format!("the body is not valid: {error}")))
        }
    }?;
    let _place = app.gate.enter()?;
    app.relay.send(&relayed).await.map(Json)
}
