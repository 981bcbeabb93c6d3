//! Starting and stopping.

use std::{net::SocketAddr, num::NonZeroU32, time::Duration};

use aioum_chain::Chain;
use aioum_io::fetch::Fetcher;
use aioum_serve::{Server, bind, loopback};
use aioum_sql::Location;
use tokio::task::JoinSet;

use crate::{
    Error, api,
    crawl::Crawler,
    follow::Follower,
    market::{Market, Shared},
    store,
};

/// The port that the indexer takes by default.
pub const INDEX_PORT: u16 = 8549;

const GRACE: Duration = Duration::from_secs(5);

/// How to run an indexer.
#[derive(Debug)]
pub struct IndexConfig {
    /// The deployment to follow.
    pub chain: Chain,
    /// Where the index is kept.
    pub store: Location,
    /// The default is loopback, port [`INDEX_PORT`].
    pub listen: SocketAddr,
    /// How nodes are reached. The default is the network's.
    pub fetcher: Fetcher,
    /// How often each node is asked for its catalogue: 30 s by default, and 2 s on the devnet.
    pub crawl_interval: Duration,
    /// How long a node has for each answer. The default is 10 s.
    pub node_timeout: Duration,
    /// The requests a minute that each address but loopback may make. The default is 1200.
    pub rate_limit: Option<NonZeroU32>,
}

impl IndexConfig {
    /// The defaults.
    pub fn new(chain: Chain, store: Location) -> Self {
        Self {
            store,
            listen: loopback(INDEX_PORT),
            fetcher: Fetcher::new(chain.network().reach()),
            crawl_interval: Duration::from_secs(if chain.network().is_devnet() { 2 } else { 30 }),
            node_timeout: Duration::from_secs(10),
            rate_limit: NonZeroU32::new(1200),
            chain,
        }
    }
}

/// A running indexer. Dropping it stops it at once, which loses nothing.
#[derive(Debug)]
pub struct Index {
    server: Server,
    market: Shared,
    workers: JoinSet<()>,
}

impl Index {
    /// Opens the store and starts to serve. It catches up with the chain in the background.
    pub async fn start(config: IndexConfig) -> Result<Self, Error> {
        let listener = bind(config.listen).await?;
        let database = store::open(&config.store, config.chain.deployments()).await?;
        let market = Shared::default();
        let follower =
            Follower::new(config.chain.clone(), database.clone(), market.clone()).await?;
        let crawler = Crawler::new(&config, database.clone(), market.clone()).await?;

        let mut workers = JoinSet::new();
        workers.spawn(follower.run());
        workers.spawn(crawler.run());
        let server = Server::start(listener, api::routes(&config, database, market.clone()));
        Ok(Self { server, market, workers })
    }

    /// Where it listens, without a trailing slash.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Waits until it has read that block and answers searches.
    pub async fn reached(&self, block: u64) {
        self.market.wait_for(|market| market.block() >= block && !market.catching_up).await;
    }

    /// Waits until each listed node has been visited, whatever came of it.
    pub async fn crawled(&self) {
        let crawled = |market: &Market| {
            let mut sellers = market.services.keys().filter_map(|id| market.seller(*id));
            !market.catching_up && sellers.all(|seller| market.node_of(seller.operator).is_some())
        };
        self.market.wait_for(crawled).await;
    }

    /// Stops, once the requests under way have their answers.
    pub async fn shutdown(mut self) {
        self.workers.shutdown().await;
        self.server.shutdown(GRACE).await;
    }
}
