//! A session as it is stored.

use aioum_core::{
    Address, Asset, B256, Call, Domain, Experience, Hello, Impostor, LocalSigner, PayerConfig,
    Session, SessionId, SessionStatus, Tally, Terms, Timestamp, Units,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::target::Target;

/// How far its owner has brought a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    /// The deposit is on its way.
    Opening,
    /// The deposit was authorised and has not been seen, so it may land until it expires.
    Unconfirmed,
    Open,
    /// It takes no more calls, and the node is being asked to settle.
    Closing,
    /// The node did not settle, so the refund waits for the deadline or for a verdict.
    Leaving,
    /// The chain shows it closed, which a reorg can undo.
    Closed,
    Final,
}

/// What changes only with a deposit or a close. Each change is flushed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub id: SessionId,
    pub terms: Terms,
    pub asset: Asset,
    pub target: Target,
    #[serde(serialize_with = "write_key", deserialize_with = "read_key")]
    pub key: LocalSigner,
    pub hello: Hello,
    pub node_key: Address,
    pub phase: Phase,
    /// The highest total deposit that was ever authorised.
    pub reserved: Units,
    /// No voucher is above this. It is flushed in steps, so it holds after a power cut.
    #[serde(default)]
    pub signable: Option<Units>,
    /// The highest voucher there can be, once the node has kept the session from closing.
    #[serde(default)]
    pub sealed: Option<Units>,
    /// What relays have been paid for its deposits.
    #[serde(default)]
    pub fees_paid: Units,
    /// The most that a relay gets for the deposit that is authorised and has not been seen.
    #[serde(default)]
    pub fee_pending: Units,
    /// When the last signed authorisation to open expires, or zero if none has left.
    pub authorized_until: Timestamp,
    /// Whether the open may be in a transaction of the client's own, which never expires.
    pub sent_directly: bool,
    /// Whether an owner left it in use, so that results may be uncounted.
    pub inherited: bool,
    pub rated: bool,
    /// What is on the books as taken and not delivered.
    pub shortfall: Units,
    /// Whether that has no innocent cause.
    #[serde(default)]
    pub overcharged: bool,
    /// A block that is no older than the close.
    pub closed_by_block: u64,
    /// When the close was first seen.
    #[serde(default)]
    pub closed_at: Timestamp,

    // As the chain last showed them.
    pub status: SessionStatus,
    pub price: Units,
    pub deposited: Units,
    pub taken: Units,
    pub deadline: Timestamp,
}

/// What changes with every call. It is written without a flush.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub tally: Tally,
    pub experience: Experience,
    #[serde(skip)]
    pub open: Vec<Call>,
}

/// A whole row.
pub(crate) struct Stored {
    pub number: i64,
    pub budget: String,
    pub owner: String,
    /// Whether somebody has asked for its unused deposit.
    pub wanted: bool,
    pub record: Record,
    pub progress: Progress,
}

impl Record {
    pub fn new(
        domain: &Domain,
        terms: Terms,
        asset: Asset,
        target: Target,
        key: LocalSigner,
        (hello, node_key): (Hello, Address),
    ) -> Self {
        Self {
            id: terms.session_id(domain),
            terms,
            asset,
            target,
            key,
            hello,
            node_key,
            phase: Phase::Opening,
            reserved: terms.deposit,
            signable: Some(signable_for(terms.max_price, terms.deposit)),
            sealed: None,
            fees_paid: 0,
            fee_pending: 0,
            authorized_until: 0,
            sent_directly: false,
            inherited: false,
            rated: false,
            shortfall: 0,
            overcharged: false,
            closed_by_block: 0,
            closed_at: 0,
            status: SessionStatus::None,
            price: terms.max_price,
            deposited: 0,
            taken: 0,
            deadline: 0,
        }
    }

    pub fn observe(&mut self, session: &Session) {
        if session.deposited > self.deposited {
            self.fees_paid += std::mem::take(&mut self.fee_pending);
        } else if session.status.is_closed() {
            self.fee_pending = 0;
        }
        (self.status, self.deadline) = (session.status, session.deadline);
        (self.price, self.deposited, self.taken) =
            (session.price, session.deposited, session.spent);
    }

    pub fn enter(&mut self, phase: Phase, session: &Session) {
        self.phase = phase;
        self.observe(session);
    }

    /// Names the client's own transaction that opens it.
    pub fn open_key(&self) -> String {
        format!("open {}", self.id)
    }

    /// For a payer that can end calls, and can issue none until the chain has been read.
    pub fn payer_config(&self, domain: &Domain) -> Result<PayerConfig, Impostor> {
        let Self { hello, terms, .. } = self;
        Ok(PayerConfig {
            domain: *domain,
            session_id: self.id,
            session_key: self.key.clone(),
            node_key: hello.verify(domain, terms.operator, self.node_key, hello.nonce)?,
            price: self.price,
            deposited: 0,
            window: Units::MAX,
        })
    }

    /// What will not come back.
    pub fn billed(&self, progress: &Progress) -> Units {
        let Tally { paid, lost, .. } = progress.tally;
        if self.status.is_closed() { self.taken } else { self.taken.max(paid + lost) }
    }

    /// The same, and the calls whose outcome is not known.
    pub fn spent(&self, progress: &Progress) -> Units {
        let Tally { paid, lost, .. } = progress.tally;
        let open = self.unanswered(progress);
        if self.status.is_closed() { self.taken } else { self.taken.max(paid + lost + open) }
    }

    fn unanswered(&self, progress: &Progress) -> Units {
        self.price.saturating_mul(progress.open.len() as Units)
    }

    /// Holds what the operator took against what it delivered.
    pub fn judge(&mut self, progress: &Progress) {
        let shortfall = progress.tally.shortfall(self.taken, self.unanswered(progress));
        self.shortfall = shortfall.units;
        self.overcharged = shortfall.is_theft && !self.inherited;
    }

    pub fn shortfall_in_calls(&self) -> Units {
        self.shortfall.div_ceil(self.price.max(1))
    }

    /// Whether it closed for so little that no call without a receipt was billed.
    pub fn clears_open_calls(&self, progress: &Progress) -> bool {
        self.status.is_closed() && self.taken <= progress.tally.paid + progress.tally.lost
    }

    /// Whether the node could yet make its shortfall good, by showing results that it billed.
    pub fn awaits_results(&self, progress: &Progress) -> bool {
        self.shortfall > progress.tally.lost && !progress.open.is_empty()
    }

    /// The most that a voucher may be signed for.
    pub fn signable(&self) -> Units {
        self.signable.unwrap_or(self.reserved).min(self.reserved)
    }

    /// Frees the budget of a deposit that is stuck at its node, and that nothing will be signed
    /// for any more. An earlier owner may have signed more than its last write shows.
    pub fn seal(&mut self, progress: &Progress) {
        let highest = if self.inherited { self.signable() } else { progress.tally.signed };
        self.sealed.get_or_insert(highest);
    }

    /// What it takes of its budget.
    pub fn held(&self, progress: &Progress) -> Units {
        let signed = self.taken.max(progress.tally.signed);
        match (self.phase, self.sealed) {
            // If a reorg undoes the close, the node can take its highest voucher.
            (Phase::Closed | Phase::Final, _) => signed,
            (Phase::Closing | Phase::Leaving, Some(sealed)) => signed.max(sealed),
            _ => self.reserved,
        }
    }
}

/// A quarter of the deposit above what is `needed`, so that a deposit takes four flushes at most.
pub(crate) fn signable_for(needed: Units, deposit: Units) -> Units {
    needed.saturating_add(deposit / 4)
}

fn write_key<S: Serializer>(key: &LocalSigner, serializer: S) -> Result<S::Ok, S::Error> {
    B256::new(key.expose_secret()).serialize(serializer)
}

fn read_key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<LocalSigner, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
}
