//! A caller's wait for an issued call.

use std::sync::atomic::Ordering::Relaxed;

use aioum_core::{Call, Operation, Outcome, wire::Refused};
use tokio::{
    sync::oneshot,
    time::{sleep_until, timeout_at},
};

use super::{
    Buyer, Deadline,
    order::{Bought, Order},
};
use crate::{
    error::{Error, Result},
    keeping::{Ending, Exchange, Late, Pending, Ticket},
    lock,
    tasks::hand_over,
};

/// How a paid try ended.
pub(super) enum Try {
    Served(Bought),
    /// The node turned it down, and it is known not to be billed.
    Refused(Refused),
}

impl Buyer {
    /// Sends an issued call. If the caller leaves or its time runs out, the call is brought to an
    /// end in the background, and its answer is held for a repeat.
    pub(super) async fn attend(
        &self,
        ticket: Ticket,
        call: Call,
        order: &Order<'_>,
        key: Option<&str>,
        deadline: Deadline,
    ) -> Result<Try> {
        let (session, price) = (ticket.session.clone(), self.options.amount(ticket.price));
        let exchange = Exchange::new(&self.keeper, &session, call, key.is_some());
        let watch = exchange.watch.clone();
        let (request, outgoing) = oneshot::channel();
        let mut running = hand_over(exchange.run(outgoing), |rest| {
            let timed_out = watch.timed_out.load(Relaxed);
            let pending = Pending {
                target: session.target.clone(),
                unknown: Error::unknown(price, Some(session.id), watch.trouble()),
                watch: Some(watch.clone()),
                overdue: timed_out.then(|| session.operator.timed_out(deadline.whole)),
            };
            self.fallback(order, key).finish(pending, async { rest.await.into() });
        });
        let _leaving = watch.give_up.drop_guard_ref();
        session.gather().await;
        _ = request
            .send(order.outgoing(&session.payer(|payer| payer.payment(Operation::Call, call))));
        let mut ticket = Some(ticket);
        let ended = async {
            tokio::select! {
                biased;
                ending = &mut running => return ending,
                () = watch.give_up.cancelled() => {}
                () = sleep_until(deadline.give_up) => {
                    session.note_failure();
                    watch.timed_out.store(true, Relaxed);
                }
            }
            watch.give_up.cancel();
            if lock(&watch.refusal).as_ref().is_some_and(ends_session) {
                session.retire();
            }
            // Closing may be the only way left to learn the outcome, and it waits for callers.
            ticket = None;
            running.await
        };
        let ending = timeout_at(deadline.end, ended).await.unwrap_or(Ending::Unknown);
        match ending {
            Ending::Streaming(stream) => {
                session.operator.answered_in_time();
                let response = stream.into_response(deadline.whole, self.fallback(order, key));
                Ok(Try::Served(Bought::Response(response.into())))
            }
            Ending::Answered(answer) if answer.bill.outcome != Outcome::Cancelled => {
                if answer.is_lost() {
                    self.fallback(order, key).hold(Late::Answer(answer.clone()));
                } else if answer.is_billed() {
                    session.operator.answered_in_time();
                }
                Ok(Try::Served(Bought::Answer(answer)))
            }
            Ending::Answered(_) | Ending::Cleared => match lock(&watch.refusal).take() {
                Some(refused) => {
                    if ends_session(&refused) {
                        session.retire();
                    }
                    Ok(Try::Refused(refused))
                }
                None => Err(Error::not_served(watch.trouble())),
            },
            Ending::Unsent(error) => Err(error),
            Ending::Unknown => Err(Error::unknown(price, Some(session.id), watch.trouble())),
        }
    }
}

/// No figure of the node's is believed: a session that it will not take is left for a new one.
pub(super) fn ends_session(refused: &Refused) -> bool {
    refused.reason.status() == 402
}
