//! A call under an idempotency key runs once, whoever repeats it and whenever.

use std::{sync::Arc, time::Duration};

use aioum_chain::now;
use aioum_core::{B256, Call, CallId};
use tokio::time::Instant;

use super::{Buyer, Deadline};
use crate::{
    error::{Error, Result, excerpt},
    keeping::{Ending, Keeper},
    result::Answer,
    store::{ExactPayment, KeyClaim, Known, Sent, Stored},
    tasks::Pauses,
};

pub(super) enum Keyed {
    /// The caller is the one to run it.
    Claimed(Claim),
    Answered(Answer),
    /// An x402 payment is signed under it, and has had no answer.
    Resend(Claim, Box<ExactPayment>),
}

/// Holds a key until its call has left, or has failed to.
pub(super) struct Claim {
    keeper: Arc<Keeper>,
    pub call: CallId,
}

impl Buyer {
    /// Gives the key's answer, or claims it for `call` if nothing has been billed under it.
    pub(super) async fn claim(
        &self,
        key: &str,
        request: B256,
        call: CallId,
        deadline: Deadline,
    ) -> Result<Keyed> {
        let busy_until = now() + (deadline.end - Instant::now()).as_secs();
        let claim = KeyClaim { client: self.client, key: key.into(), request, call, busy_until };
        let mut obstacle = Error::not_served("another call holds its idempotency key");
        let waited =
            tokio::time::timeout_at(deadline.end, self.await_key(claim, &mut obstacle)).await;
        waited.unwrap_or(Err(obstacle))
    }

    async fn await_key(&self, claim: KeyClaim, obstacle: &mut Error) -> Result<Keyed> {
        let mut pauses = Pauses::up_to(Duration::from_millis(250));
        loop {
            let (keeper, wanted) = (self.keeper.clone(), claim.clone());
            let look = async move {
                let call = wanted.call;
                let known = keeper.answers().await?.claim(wanted).await?;
                let held = matches!(known, Known::Claimed).then(|| Claim { keeper, call });
                Ok::<_, Error>((known, held))
            };
            match self.keeper.tasks.see_through(look).await? {
                (_, Some(held)) => return Ok(Keyed::Claimed(held)),
                (Known::Answered(answer), _) => return Ok(Keyed::Answered(answer)),
                (Known::Conflict, _) => {
                    return Err(Error::KeyConflict { key: excerpt(&claim.key) });
                }
                (Known::Busy(Some(sent)), _) => {
                    *obstacle = sent.unknown("an earlier call under its key is under way");
                }
                (Known::Unanswered(call, Sent::Exact(payment)), _) => {
                    if !self.keeper.is_void(&payment.record).await? {
                        return Ok(Keyed::Resend(
                            Claim { keeper: self.keeper.clone(), call },
                            payment,
                        ));
                    }
                    self.keeper.answers().await?.free(call).await?;
                }
                (Known::Unanswered(_, sent @ Sent::Session { id, call, .. }), _) => {
                    *obstacle = sent.unknown("the node has not answered");
                    let stored = self.keeper.records.session(id).await?;
                    let stored =
                        stored.ok_or_else(|| sent.unknown("its session is off the record"))?;
                    match self.look_back(&stored, call).await {
                        Ok(ending) => self.keeper.store_keyed(call, &ending).await?,
                        Err(reason) => *obstacle = sent.unknown(reason),
                    }
                }
                (Known::Busy(None) | Known::Claimed, _) => {}
            }
            pauses.next().await;
        }
    }

    /// How a call ended whose caller is gone, or why that is not known yet.
    async fn look_back(&self, stored: &Stored, call: Call) -> Result<Ending, String> {
        let Stored { record, progress, .. } = stored;
        let cleared = record.clears_open_calls(progress) && progress.open.contains(&call);
        match self.keeper.fetch(record, call).await {
            Err(_) if cleared => Ok(Ending::Cleared),
            fetched => fetched.map(Ending::Answered),
        }
    }
}

impl Claim {
    /// Keeps an answer that no session paid for.
    pub async fn finish(&self, answer: &Answer) -> Result<()> {
        Ok(self.keeper.answers().await?.finish(self.call, answer.clone()).await?)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let (keeper, call) = (self.keeper.clone(), self.call);
        // If this fails, the claim lapses when its caller's time is up.
        self.keeper
            .tasks
            .spawn(async move { keeper.answers().await.ok()?.release(call).await.ok() });
    }
}
