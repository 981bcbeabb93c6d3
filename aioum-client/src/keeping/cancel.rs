//! Asking a node how a call ended, and keeping that under the call's key.

use std::time::Duration;

use aioum_core::{Call, CallId, Operation, Outcome, Payer, wire::CancelRequest};
use reqwest::RequestBuilder;

use super::{
    Ending, Keeper,
    reply::{Trouble, Unverified},
};
use crate::{
    error::{Error, Result},
    result::Answer,
    store::{Record, Sent},
    target::Target,
    transport,
};

/// A cancel waits for a running tool, and is then sent again in case its connection is dead.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(60);

impl Keeper {
    /// Asks for the outcome of a call in any session on record, whoever owns it. It changes no
    /// tally: the owner ends the call for itself.
    pub async fn fetch(&self, record: &Record, call: Call) -> Result<Answer, String> {
        let config = record.payer_config(self.chain.domain());
        let mut payer = Payer::new(config.map_err(|error| error.to_string())?);
        let fetch = async {
            let reply = self.receive_cancel(self.cancel(&record.target, &payer, call)?).await?;
            payer.receive(call, &reply.receipt, reply.hash)?;
            Ok(reply.into_answer(record.asset, record.terms.operator))
        };
        fetch.await.map_err(Trouble::describe)
    }

    /// Flushes how the call under a claimed key is paid for, before it leaves.
    pub async fn bind(&self, call: CallId, sent: &Sent) -> Result<()> {
        match self.answers().await?.bind(call, sent).await? {
            true => Ok(()),
            false => Err(Error::not_served("another call took over its idempotency key")),
        }
    }

    /// Keeps an answer under its call's key, or frees the key if the call never ran.
    pub async fn store_keyed(&self, call: Call, ending: &Ending) -> Result<()> {
        let answers = self.answers().await?;
        match ending {
            Ending::Answered(answer) if answer.bill.outcome != Outcome::Cancelled => {
                Ok(answers.finish(call.id, answer.clone()).await?)
            }
            Ending::Answered(_) | Ending::Unsent(_) | Ending::Cleared => {
                Ok(answers.free(call.id).await?)
            }
            Ending::Streaming(_) | Ending::Unknown => Ok(()),
        }
    }

    pub(super) fn cancel(
        &self,
        target: &Target,
        payer: &Payer,
        call: Call,
    ) -> Result<RequestBuilder> {
        let payment = payer.payment(Operation::Cancel, call);
        let body = transport::to_json(&CancelRequest { request_hash: call.request_hash, payment });
        Ok(transport::post(self.http_for(target)?, target.route("cancel"), body)
            .timeout(CANCEL_TIMEOUT))
    }

    pub(super) async fn receive_cancel(
        &self,
        request: RequestBuilder,
    ) -> Result<Unverified, Trouble> {
        let limit = self.max_response_bytes;
        Unverified::read(Operation::Cancel, &transport::receive(request, limit).await?, limit)
    }
}
