//! Asking staked validators whether a result is right.

use aioum_chain::EvidenceUri;
use aioum_core::{Address, B256};
use futures_util::{StreamExt, TryStreamExt};
use serde::Serialize;

use crate::{
    Account, Actor, Filing, Id, Plan, Result, Time, Trust, Zai,
    contracts::ValidationRegistry as Registry, dispute::publication, trust::newest_first,
};

/// A request to check a result, and the responses so far.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Validation {
    /// Its number.
    pub id: Id,
    /// Who asked.
    pub requester: Account,
    /// Whose result it is.
    pub operator: Account,
    /// When it was asked.
    pub requested_at: Time,
    /// The SHA-256 hash of the result.
    pub result_hash: B256,
    /// How many validators have responded.
    pub responses: u32,
    /// The stake of those who got the same result.
    pub agree: Zai,
    /// The stake of those who did not.
    pub disagree: Zai,
    /// The job to run again.
    pub job: Filing,
}

impl Trust {
    /// One validation.
    pub async fn validation(&self, id: Id) -> Result<Validation> {
        let call = Registry::getValidationCall { id: id.0 };
        let found = self.read(self.at().validation_registry, call).await?;
        Ok(Validation {
            id,
            requester: Account(found.requester),
            operator: Account(found.operator),
            requested_at: Time(found.requestedAt.to()),
            result_hash: found.resultHash,
            responses: found.responses,
            agree: Zai(found.okWeight),
            disagree: Zai(found.notOkWeight),
            job: Filing::new(found.requestURI),
        })
    }

    /// The newest validations.
    pub async fn validations(&self, limit: usize) -> Result<Vec<Validation>> {
        let count = self.read(self.at().validation_registry, Registry::validationCountCall).await?;
        newest_first(count.saturating_to(), |id| self.validation(id))
            .take(limit)
            .try_collect()
            .await
    }
}

impl Actor {
    /// Asks whether `job` gives the result that `operator` returned.
    pub async fn request_validation(
        &self,
        operator: Address,
        result_hash: B256,
        job: &EvidenceUri,
    ) -> Result<Plan> {
        let registry = self.at().validation_registry;
        let call =
            Registry::requestCall { operator, resultHash: result_hash, uri: job.to_string() };
        let summary = format!("Ask validators to check the result {result_hash} of {operator}");
        let plan = self.plan(registry, call, summary).await?;
        Ok(plan.noting(publication(job)))
    }

    /// Attests, once, whether the account got the same result.
    pub async fn respond(&self, id: Id, agrees: bool) -> Result<Plan> {
        let verb = if agrees { "Agree" } else { "Disagree" };
        let summary = format!("{verb} with the result of validation {id}");
        let call = Registry::respondCall { id: id.0, ok: agrees };
        let plan = self.plan(self.at().validation_registry, call, summary).await?;
        Ok(plan.noting("A response weighs as your own stake, and cannot be changed."))
    }
}
