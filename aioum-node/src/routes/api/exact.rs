//! A request to an API that is paid by x402's `exact` scheme.

use std::{sync::Arc, time::Duration};

use aioum_core::wire::{
    Reason, Refused,
    http::{End, Head},
    x402::AnyPayload,
};
use axum::{
    body::{Body, Bytes},
    http::{
        HeaderValue,
        header::{CACHE_CONTROL, CONTENT_LENGTH},
        request::Parts,
    },
    response::Response,
};
use futures_util::{StreamExt, stream};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until, timeout};

use super::{request_hash, respond, stored_response};
use crate::{
    Limits,
    catalog::Mount,
    exact::{Output, Sold, Spool, Spools, Unsold, Work},
    routes::{App, exact::Channel, reply::Asked},
    upstream::{Answer, Break},
};

/// An answer that waits for its settlement. What does not fit in memory is in the spool.
struct Held {
    answer: Answer,
    spool: Option<Spool>,
}

pub(super) async fn sell(
    app: &App,
    mount: Arc<Mount>,
    asked: Asked<'_>,
    (payment, channel): (AnyPayload, Channel),
    head: Parts,
    body: Bytes,
) -> Response {
    let (hash, limits) = (request_hash(&head, &body).await, app.till.limits);
    let run = move |_, _, spools: Spools| async move {
        let held = timeout(limits.call_timeout, forward(&mount, &head, body, &limits, &spools));
        let held = held.await.unwrap_or(Err(Break::Silent));
        work(held.unwrap_or_else(|cause| Held { answer: cause.into(), spool: None }))
    };
    match app.sell_exact(asked, payment, hash, run).await {
        Ok(Sold { output, settlement }) => {
            let response = match output {
                Output::Fresh(held) => Some(deliver(held, &limits)),
                Output::Stored(stored) => stored_response(&stored),
            };
            let damaged =
                || app.refuse(Refused::new(Reason::Gone, "the stored response is damaged"));
            let mut response = response.unwrap_or_else(damaged);
            response
                .headers_mut()
                .entry(CACHE_CONTROL)
                .or_insert(HeaderValue::from_static("private"));
            channel.report(response, settlement.as_ref())
        }
        Err(Unsold { refused, settlement }) => {
            channel.report(app.refuse_sale(refused, asked, RawValue::NULL), settlement.as_deref())
        }
    }
}

/// A transfer cannot be taken back, so the answer is read to its end before it. An API's events
/// may never end, so their first one has to do. A model has half the time of a call to end.
async fn forward(
    mount: &Mount,
    head: &Parts,
    body: Bytes,
    limits: &Limits,
    spools: &Spools,
) -> Result<Held, Break> {
    let started = Instant::now();
    let mut answer = mount.forward(head, body, limits).await;
    let (mut body, mut spool) = (Vec::from(std::mem::take(&mut answer.body)), None);
    while let Some(rest) = &mut answer.rest {
        let may_start = rest.is_events() && !body.is_empty() && rest.is_under_way();
        let fits = body.len() <= limits.max_stored_response_bytes;
        let hold = if rest.is_model() && fits { limits.call_timeout / 2 } else { Duration::ZERO };
        let piece = tokio::select! {
            biased;
            () = sleep_until(started + hold), if may_start => break,
            piece = rest.next(), if !may_start || !hold.is_zero() => piece,
        };
        match piece {
            Err(cause) => return Ok(Held { answer: rest.explain(cause), spool: None }),
            Ok(None) => answer.rest = None,
            Ok(Some(piece)) if fits => body.extend_from_slice(&piece),
            Ok(Some(_)) if rest.is_events() => return Err(Break::Failed),
            Ok(Some(piece)) => spools.push(&mut spool, &piece).await?,
        }
    }
    Ok(Held { answer: Answer { body: body.into(), ..answer }, spool })
}

fn work(held: Held) -> Work<Held> {
    let Held { answer, spool } = &held;
    let header = |name: &str| answer.headers.get(name).map(HeaderValue::as_bytes);
    let head = Head::new(answer.status.as_u16(), header);
    let transcript =
        || [&head.to_bytes(), &answer.body[..], &[End::Complete as u8]].concat().into();
    Work {
        succeeded: answer.billable,
        stored: (answer.rest.is_none() && spool.is_none()).then(transcript),
        output: held,
    }
}

fn deliver(Held { answer, spool }: Held, limits: &Limits) -> Response {
    let Answer { status, mut headers, body, rest, .. } = answer;
    if let Some(spool) = spool {
        // With a length, no client takes a part for the whole.
        headers.insert(CONTENT_LENGTH, (body.len() + spool.length()).into());
        return respond(status, headers, spool.into_body(body, limits.stream_timeout));
    }
    let Some(rest) = rest else { return respond(status, headers, body.into()) };
    let rest = stream::try_unfold(rest, |mut rest| async move {
        // The wait since the last piece was for the settlement or the buyer.
        rest.resume();
        Ok::<_, Break>(rest.next().await?.map(|piece| (piece, rest)))
    });
    respond(status, headers, Body::from_stream(stream::iter([Ok(body)]).chain(rest)))
}
