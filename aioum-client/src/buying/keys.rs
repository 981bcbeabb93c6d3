//! A call under an idempotency key runs once, whoever repeats it and whenever.

use std::{sync::Arc, time::Duration};

use aioum_chain::now;
use aioum_core::{Amount, B256, Call, CallId, SessionId};
use tokio::time::Instant;

use super::{Buyer, Deadline};
use crate::{
    error::{Error, Result, excerpt},
    keeping::{Ending, Keeper},
    result::Answer,
    store::{KeyClaim, Known, Sent},
    tasks::Pauses,
};

pub(super) enum Keyed {
    /// The caller is the one to run it.
    Claimed(Claim),
    Answered(Answer),
}

/// Holds a key until its call has left, or has failed to.
pub(super) struct Claim {
    keeper: Arc<Keeper>,
    call: CallId,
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
                (Known::Busy(Some(Sent::Session { id, price, .. })), _) => {
                    *obstacle = unknown(price, id, "an earlier call under its key is under way");
                }
                (Known::Unanswered(Sent::Session { id, call, price }), _) => {
                    *obstacle = unknown(price, id, "the node has not answered");
                    match self.look_back(id, call, price).await? {
                        Ok(ending) => {
                            self.keeper.store_keyed(call, &ending).await?;
                            continue;
                        }
                        Err(reason) => *obstacle = unknown(price, id, &reason),
                    }
                }
                (Known::Busy(None) | Known::Claimed, _) => {}
            }
            pauses.next().await;
        }
    }

    /// How a call ended whose caller is gone, or why that is not known yet.
    async fn look_back(
        &self,
        id: SessionId,
        call: Call,
        price: Amount,
    ) -> Result<Result<Ending, String>> {
        let Some(stored) = self.keeper.records.session(id).await? else {
            return Err(unknown(price, id, "its session is no longer on record"));
        };
        let (record, open) = (&stored.record, &stored.progress.open);
        let cleared = record.status.is_closed() && record.shortfall == 0 && open.contains(&call);
        Ok(match self.keeper.fetch(record, call).await {
            Ok(answer) => Ok(Ending::Answered(answer)),
            Err(_) if cleared => Ok(Ending::Cleared),
            Err(reason) => Err(reason),
        })
    }
}

impl Claim {
    /// Keeps an answer that no session paid for.
    pub async fn finish(self, answer: &Answer) -> Result<()> {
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

pub(super) fn unknown(amount: Amount, session: SessionId, reason: &str) -> Error {
    Error::OutcomeUnknown { amount, session: Some(session), reason: reason.to_owned() }
}
