//! A chain, a node on it, and tools that a test can steer.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use aioum_chain::{Chain, keys};
use aioum_core::{Asset, SessionId, SessionStatus, Units};
use aioum_devnet::testing::{TestNet, USDC, key, until};
use aioum_node::{Node, NodeBuilder, Service, Tool, ToolError, ToolResult, demo};
use aioum_serve::{bind, loopback};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

pub struct Scene {
    pub net: TestNet,
    /// How often `act` has started.
    runs: Arc<AtomicUsize>,
    /// `act` with `"do": "wait"` takes one permit.
    pub gate: Arc<Semaphore>,
}

#[derive(Deserialize)]
struct Act {
    r#do: String,
}

/// A [`Scene`], or returns from the test if there is no Anvil.
macro_rules! scene {
    () => {
        crate::scene::Scene::new(aioum_devnet::testnet!())
    };
}
pub(crate) use scene;

impl Scene {
    pub fn new(net: TestNet) -> Self {
        Self { net, runs: Arc::default(), gate: Arc::new(Semaphore::new(0)) }
    }

    pub fn runs(&self) -> usize {
        self.runs.load(SeqCst)
    }

    pub fn state_dir(&self) -> PathBuf {
        self.net.home().join("node")
    }

    /// The demo's service, with one more tool: `act`.
    pub fn service(&self) -> Service {
        let (runs, gate) = (self.runs.clone(), self.gate.clone());
        demo::service().tool(Tool::new("act", move |act: Act| {
            let (run, gate) = (runs.fetch_add(1, SeqCst) + 1, gate.clone());
            async move {
                match act.r#do.as_str() {
                    "fail" => return Err(ToolError::new("it failed")),
                    "isError" => {
                        let result = json!({"content": [], "isError": true});
                        return Ok(ToolResult::new(serde_json::from_value(result).unwrap()));
                    }
                    // Unlike `panic!`, this prints nothing.
                    "panic" => std::panic::resume_unwind(Box::new(())),
                    "wait" => gate.acquire().await.unwrap().forget(),
                    _ => {}
                }
                Ok(ToolResult::text(format!("run {run}")))
            }
        }))
    }

    /// A builder with a free port and no services.
    pub async fn bare(&self, chain: &Chain) -> NodeBuilder {
        Node::builder(chain.clone(), key(keys::OPERATOR), self.state_dir())
            .listener(bind(loopback(0)).await.unwrap())
    }

    pub async fn builder(&self) -> NodeBuilder {
        self.bare(self.net.chain()).await.service(self.service())
    }

    pub async fn start(&self) -> Node {
        self.builder().await.start().await.unwrap()
    }

    /// Waits until the chain shows the session settled, and gives what was taken.
    pub async fn settled(&self, id: SessionId) -> Units {
        let is_settled = async || self.net.session(id).await.status == SessionStatus::Settled;
        until("the session is settled", is_settled).await;
        self.net.session(id).await.spent
    }
}

pub fn priced(category: &str) -> Service {
    Service::new(category).price(Asset::Usdc.amount(USDC))
}

pub fn act(what: &str) -> Value {
    json!({"do": what})
}

/// The value of the node's metric whose line starts so.
pub async fn metric(node: &Node, name: &str) -> u64 {
    let page = crate::buyer::get(node, "/metrics").await.text();
    let mut values =
        page.lines().filter_map(|line| line.strip_prefix(&format!("aioum_node_{name} ")));
    values.next().map_or(0, |value| value.parse().unwrap())
}
