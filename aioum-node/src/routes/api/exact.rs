//! A request to an API that is paid by x402's `exact` scheme.

use std::sync::Arc;

use aioum_core::wire::{
    Reason, Refused,
    http::{End, Head},
    x402::AnyPayload,
};
use axum::{
    body::{Body, Bytes},
    http::{
        HeaderValue,
        header::{CACHE_CONTROL, CONTENT_TYPE},
        request::Parts,
    },
    response::Response,
};
use futures_util::{StreamExt, stream};
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::{request_hash, respond, stored_response};
use crate::{
    Limits,
    catalog::Mount,
    exact::{Output, Sold, Unsold, Work},
    routes::{App, exact::Channel, reply::Asked},
    upstream::{Answer, Break},
};

pub(super) async fn sell(
    app: &App,
    mount: Arc<Mount>,
    asked: Asked<'_>,
    (payment, channel): (AnyPayload, Channel),
    head: Parts,
    body: Bytes,
) -> Response {
    let (hash, limits) = (request_hash(&head, &body).await, app.till.limits);
    let run = move |_| async move {
        work(forward(&mount, &head, body, &limits).await.unwrap_or_else(Answer::from))
    };
    match app.sell_exact(asked, payment, hash, run).await {
        Ok(Sold { output, settlement }) => {
            let response = match output {
                Output::Fresh(answer) => Some(deliver(answer)),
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

/// A transfer cannot be taken back, so as much of the answer is read before it as its life and the
/// node's memory allow. Events are not held up: their first one has to do.
async fn forward(
    mount: &Mount,
    head: &Parts,
    body: Bytes,
    limits: &Limits,
) -> Result<Answer, Break> {
    let deadline = Instant::now() + limits.call_timeout;
    let path = mount.rest_of(head.uri.path()).unwrap_or_default();
    let answer = timeout_at(deadline, mount.api.forward(head, path, body, limits)).await;
    let mut answer = answer.map_err(|_| Break::Silent)?;
    let content_type = answer.headers.get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let enough = if content_type.starts_with(b"text/event-stream") {
        0
    } else {
        limits.max_stored_response_bytes
    };
    let mut body = Vec::from(std::mem::take(&mut answer.body));
    while let Some(rest) = answer.rest.as_mut().filter(|_| body.len() <= enough) {
        match timeout_at(deadline, rest.next()).await.map_err(|_| Break::Silent)?? {
            Some(piece) => body.extend_from_slice(&piece),
            None => answer.rest = None,
        }
    }
    Ok(Answer { body: body.into(), ..answer })
}

fn work(answer: Answer) -> Work<Answer> {
    let header = |name: &str| answer.headers.get(name).map(HeaderValue::as_bytes);
    let head = Head::new(answer.status.as_u16(), header);
    let transcript =
        || [&head.to_bytes(), &answer.body[..], &[End::Complete as u8]].concat().into();
    Work {
        succeeded: head.is_success(),
        stored: answer.rest.is_none().then(transcript),
        output: answer,
    }
}

fn deliver(Answer { status, headers, body, rest }: Answer) -> Response {
    let Some(rest) = rest else { return respond(status, headers, body.into()) };
    let rest = stream::try_unfold(rest, |mut rest| async move {
        // The wait since the last piece was for the settlement or the buyer.
        rest.resume();
        Ok::<_, Break>(rest.next().await?.map(|piece| (piece, rest)))
    });
    respond(status, headers, Body::from_stream(stream::iter([Ok(body)]).chain(rest)))
}
