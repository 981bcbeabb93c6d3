//! The facilitator's settings and routes.

mod exact;
mod payer;
mod sessions;

use std::{path::PathBuf, sync::Arc};

use aioum_chain::Chain;
use aioum_core::{
    Address, Asset, Signer,
    relay::{Relayed, RelayedReply},
};
use axum::{
    Json, Router,
    extract::{Request, State},
    http::Method,
    routing::{get, post},
};
use serde_json::{Value, json};

use crate::{Relay, RelayConfig, StartError, refusal::Refusal, service::App};

/// The facilitator's usual port.
pub const FACILITATOR_PORT: u16 = 8547;

/// About three times an open, which leaves a smart account room to check a passkey.
const MAX_GAS: u64 = 1_000_000;

/// What a facilitator carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FacilitatorRules {
    /// The tokens of the deposits and payments.
    pub assets: Vec<Asset>,
}

/// How to run a facilitator.
pub type FacilitatorConfig = RelayConfig<FacilitatorRules>;

/// A running facilitator.
pub type Facilitator = Relay<FacilitatorRules>;

type Shared = State<Arc<App<FacilitatorRules>>>;

impl FacilitatorConfig {
    /// On loopback at the usual port, for USDC and USDT.
    pub fn new(chain: Chain, signer: Arc<dyn Signer>, state_dir: impl Into<PathBuf>) -> Self {
        let rules = FacilitatorRules { assets: vec![Asset::Usdc, Asset::Usdt] };
        Self::with_defaults(chain, signer, state_dir.into(), FACILITATOR_PORT, MAX_GAS, rules)
    }
}

impl Facilitator {
    /// Opens the store, resumes unfinished transactions, and serves.
    pub async fn start(config: FacilitatorConfig) -> Result<Self, StartError> {
        Self::serve(config, |app| {
            Router::new()
                .route("/health", get(health))
                .route("/supported", get(exact::supported))
                .route("/verify", post(exact::verify).fallback(async || Refusal::not_post()))
                .route("/settle", post(exact::settle).fallback(async || Refusal::not_post()))
                .fallback(relay)
                .with_state(Arc::new(app))
        })
        .await
    }
}

impl App<FacilitatorRules> {
    /// Whether `address` is a token that it carries. ETH moves only by its owner's transaction.
    fn carries(&self, address: Address) -> bool {
        let asset = self.sender.chain().deployments().asset_at(address);
        asset.is_some_and(|asset| asset != Asset::Eth && self.rules.assets.contains(&asset))
    }
}

async fn health(State(app): Shared) -> Json<Value> {
    Json(json!({"ok": true, "relayer": app.sender.address().to_string()}))
}

async fn relay(State(app): Shared, request: Request) -> Result<Json<RelayedReply>, Refusal> {
    let (head, body) = app.gate.read(request).await?;
    let relayed = match Relayed::parse(head.uri.path(), &body) {
        None => Err(Refusal::no_route()),
        Some(_) if head.method != Method::POST => Err(Refusal::not_post()),
        Some(parsed) => parsed.map_err(Refusal::from),
    }?;
    let _place = app.gate.enter()?;
    sessions::send(&app, &relayed).await.map(Json)
}
