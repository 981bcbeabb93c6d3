//! Raising a dispute, and reading its verdict.

use aioum_client::EvidenceSource;
use aioum_core::{Address, Amount, SessionId, Units, decimal};
use serde::Serialize;

use super::{Job, RawAgent, RawProgress};
use crate::Result;

/// Where a dispute stands, and what its verdict has moved.
#[derive(Debug, Serialize, uniffi::Record)]
pub struct DisputeReport {
    pub id: u64,
    pub session_id: SessionId,
    /// Whom it is against.
    pub operator: Address,
    /// `open`, or the verdict: `upheld`, `rejected` or `timed out`.
    pub status: String,
    /// The escrow that the verdict gave back.
    pub refund: Option<Amount>,
    /// What was cut from the node's stake, in ZAI's smallest unit.
    #[serde(with = "decimal")]
    pub slashed: Units,
    /// The client's part of that.
    #[serde(with = "decimal")]
    pub reward: Units,
}

impl RawAgent {
    /// `evidence` is a file's path or a URI. With `published_at` it is the copy of what is there.
    pub(crate) fn disputing(
        &self,
        session: SessionId,
        evidence: &str,
        published_at: Option<String>,
    ) -> Result<Job<u64>> {
        let source = match published_at {
            Some(uri) => EvidenceSource::File { path: evidence.into(), uri: Some(uri) },
            None => evidence.into(),
        };
        self.job(async move |agent| Ok(agent.dispute(session, source).await?))
    }

    pub(crate) fn reading_verdict(&self, dispute: u64) -> Result<Job<DisputeReport>> {
        self.job(async move |agent| Ok(agent.verdict(dispute).await?.into()))
    }
}

#[uniffi::export]
impl RawAgent {
    pub fn dispute(
        &self,
        session: SessionId,
        evidence: &str,
        published_at: Option<String>,
        wait_ms: u32,
    ) -> Result<RawProgress> {
        let job = self.disputing(session, evidence, published_at)?;
        job.start(wait_ms, |value| RawProgress::Numbered { value })
    }

    pub fn verdict(&self, dispute: u64, wait_ms: u32) -> Result<RawProgress> {
        self.reading_verdict(dispute)?.start(wait_ms, |value| RawProgress::Judged { value })
    }
}

impl From<aioum_client::DisputeReport> for DisputeReport {
    fn from(report: aioum_client::DisputeReport) -> Self {
        Self {
            id: report.id,
            session_id: report.session,
            operator: report.operator,
            status: report.status.to_string(),
            refund: report.refund,
            slashed: report.slashed,
            reward: report.reward,
        }
    }
}
