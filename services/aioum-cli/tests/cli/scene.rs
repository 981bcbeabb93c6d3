//! A devnet with a node, a delegator and three jurors, all set up by the commands.

use std::ops::Deref;

use aioum_chain::keys::{CLIENT, OPERATOR};
use aioum_core::{Address, Redemption, SessionId, Units, Voucher};
use aioum_devnet::testing::{TestNet, USDC, key};

use crate::harness::Aioum;

pub const ZAI: Units = 10u128.pow(18);
pub const JURORS: [usize; 3] = [4, 5, 6];
pub const DELEGATOR: usize = 7;

#[derive(Debug)]
pub struct Scene {
    pub net: TestNet,
    aioum: Aioum,
}

impl Deref for Scene {
    type Target = Aioum;

    fn deref(&self) -> &Aioum {
        &self.aioum
    }
}

pub fn address(account: usize) -> Address {
    key(account).address()
}

impl Scene {
    pub fn empty(net: TestNet) -> Self {
        Self { aioum: Aioum::at(net.home()), net }
    }

    /// The node has 12,000 ZAI of its own and 8,000 delegated, and sells service 1 at 1 USDC.
    pub async fn with_node(net: TestNet) -> Self {
        let scene = Self::empty(net);
        scene.send("stake stake 12000").await;
        scene.by(DELEGATOR).send(&format!("stake delegate {} 8000", address(OPERATOR))).await;
        assert_eq!(scene.send("service list mcp:test --price '1 USDC'").await["id"], "1");
        scene
    }

    /// Each juror has 10,000 ZAI, so that two make a quorum.
    pub async fn with_jury(net: TestNet) -> Self {
        let scene = Self::with_node(net).await;
        for juror in JURORS {
            scene.by(juror).send("stake stake 10000").await;
        }
        scene.wait("2s").await;
        scene
    }

    pub async fn wait(&self, time: &str) {
        self.text(&format!("devnet advance {time}")).await;
    }

    /// A session of 10 USDC on service 1.
    pub async fn open(&self) -> SessionId {
        self.net.open(&self.net.terms(1, self.net.deployments().usdc, 10 * USDC).await).await
    }

    /// The operator takes `amount`, and closes the session.
    pub async fn settle(&self, session_id: SessionId, amount: Units) {
        let chain = self.net.chain();
        let voucher = Some(Voucher::sign(&key(CLIENT), chain.domain(), session_id, amount));
        let call = chain.redeem_call(&[Redemption { session_id, amount, voucher, close: true }]);
        self.net.send(OPERATOR, call).await;
    }

    pub async fn usdc(&self, account: usize) -> Units {
        self.net.balance(self.net.deployments().usdc, address(account)).await
    }

    pub async fn zai(&self, account: usize) -> Units {
        self.net.balance(self.net.deployments().aioum_token, address(account)).await
    }

    pub async fn sent_by(&self, account: usize) -> u64 {
        self.net.chain().nonce(address(account), aioum_chain::At::Pending).await.unwrap()
    }

    /// Each juror in turn commits its vote, and a day later reveals it. Voting is then over.
    pub async fn judge(&self, dispute: u64, votes: &[&str]) {
        for (juror, vote) in JURORS.into_iter().zip(votes) {
            self.by(juror).send(&format!("juror commit {dispute} {vote}")).await;
        }
        self.wait("1day").await;
        for juror in JURORS.into_iter().take(votes.len()) {
            self.by(juror).send(&format!("juror reveal {dispute}")).await;
        }
        self.wait("1day").await;
    }

    /// Five holders of a million ZAI each, which is above the quorum, take up their votes.
    pub async fn enfranchise(&self) {
        for voter in 0..5 {
            self.by(voter).send("gov delegate").await;
        }
        self.wait("2s").await;
    }

    /// Takes a proposal that has just been made through its vote and the timelock.
    pub async fn pass(&self, proposal: &str) {
        self.wait("25h").await;
        for voter in 0..5 {
            self.by(voter).send(&format!("gov vote {proposal} for")).await;
        }
        self.refuses(&format!("gov queue {proposal}"), "lasts until 20").await;
        self.wait("7days").await;
        self.refuses(&format!("gov execute {proposal}"), "needs `aioum gov queue` first").await;
        self.send(&format!("gov queue {proposal}")).await;
        self.refuses(&format!("gov execute {proposal}"), "can be executed from 20").await;
        self.wait("2days").await;
        self.send(&format!("gov execute {proposal}")).await;
    }
}
