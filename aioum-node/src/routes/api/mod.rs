//! Every other path: an HTTP API, sold by the request.

mod exact;
mod stream;

use std::sync::Arc;

use aioum_chain::unblock;
use aioum_core::{
    B256, Bytes, Payment,
    wire::{
        Reason, Refused, header,
        http::{self, DELIVERY, End, Head, PAYMENT, STREAM, Transcript, WHOLE},
    },
};
use axum::{
    Json,
    body::Body,
    extract::{Request, State},
    http::{
        HeaderMap, HeaderName, HeaderValue, Method, StatusCode,
        header::{CONTENT_TYPE, LOCATION},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use serde_json::value::RawValue;

use self::stream::Recording;
use super::{
    App, Shared,
    body::{READ_INLINE, discard},
    caller::Caller,
    detach::Detached,
    exact::payment_in,
    reply::{self, Asked},
};
use crate::{
    catalog::Mount,
    sessions::{Ended, Order, Start, Ticket},
    upstream::Answer,
};

pub(super) async fn serve(State(app): Shared, caller: Caller, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let catalog = app.roster.catalog();
    let Some(mount) = catalog.mount(head.uri.path()) else {
        discard(body.into_data_stream());
        return app.refuse(
            app.not_sold(Reason::UnknownMethod, "the node has nothing at this path".into()),
        );
    };
    if let Some(model) = mount.api.sold_model()
        && (&head.method, mount.rest_of(head.uri.path())) == (&Method::GET, Some("/models"))
    {
        return Json(model.list()).into_response();
    }
    // Read first, since a client that is still writing would miss a refusal.
    let body = match app.read_body(body).await {
        Ok(body) => body,
        Err(refused) => return app.refuse(refused),
    };
    let payment =
        head.headers.get(PAYMENT).map(|value| header::decode::<Payment>(value.as_bytes()));
    let payment = match payment.transpose() {
        Ok(payment) => payment,
        Err(error) => return app.refuse(Refused::new(Reason::InvalidParams, error.to_string())),
    };
    let resource = format!("{}{}", app.registered.url, head.uri.path());
    let session_id = payment.map(|payment| payment.session_id);
    let asked =
        Asked { terms: &mount.terms, resource: &resource, session_id, private: caller.private };
    match payment_in(&head.headers).transpose().filter(|_| payment.is_none()) {
        Some(Ok(payment)) => exact::sell(&app, mount.clone(), asked, payment, head, body).await,
        Some(Err(refused)) => app.refuse(refused),
        // A price is not quoted for what will not be served.
        None if let (None, Err(words)) = (payment, mount.check(&head)) => {
            app.refuse(Refused::new(Reason::InvalidRequest, words))
        }
        None => {
            let sold = sell(&app, mount, caller, payment, head, body).await;
            sold.unwrap_or_else(|refused| app.refuse_sale(refused, asked, RawValue::NULL))
        }
    }
}

async fn request_hash(head: &Parts, body: &axum::body::Bytes) -> B256 {
    let (method, uri, bytes) = (head.method.clone(), head.uri.clone(), body.clone());
    let hash = move || {
        let target = uri.path_and_query().map_or("/", |target| target.as_str());
        http::request_hash(method.as_str(), target, &bytes)
    };
    if body.len() > READ_INLINE { unblock(hash).await } else { hash() }
}

async fn sell(
    app: &Arc<App>,
    mount: &Arc<Mount>,
    caller: Caller,
    payment: Option<Payment>,
    head: Parts,
    body: axum::body::Bytes,
) -> Result<Response, Refused> {
    let payment = payment.ok_or_else(reply::unpaid)?;
    let request_hash = request_hash(&head, &body).await;
    let order = Order { payment: &payment, request_hash, private: caller.private };
    let ticket = match app.till.begin(order, &mount.terms.sold_under).await? {
        Start::Run(ticket) => ticket,
        Start::Ended(ended) => return Ok(replay(ended)),
    };
    let (shared, mount) = (app.clone(), mount.clone());
    let work = async move {
        ticket.secure().await?;
        let answer = mount.forward(&head, body, &shared.till.limits).await;
        deliver(&shared, ticket, answer).await
    };
    Detached::new(work, &app.halt).await
}

async fn deliver(app: &App, ticket: Ticket, answer: Answer) -> Result<Response, Refused> {
    let Answer { status, headers, billable, body, rest } = answer;
    let head = Head::new(status.as_u16(), |name| headers.get(name).map(HeaderValue::as_bytes));
    let mut recording = Recording::new(ticket, &head, app.till.limits);
    recording.push(&body);
    let Some(rest) = rest else {
        let receipt = recording.finish(billable, End::Complete).await?;
        return Ok(reply::with_receipt(
            delivery(WHOLE, respond(status, headers, body.into())),
            &receipt,
        ));
    };
    let has_length = headers.contains_key("content-length");
    let body = stream::start(recording, body, rest, has_length, &app.halt);
    Ok(delivery(STREAM, respond(status, headers, body)))
}

fn replay(Ended { receipt, response }: Ended) -> Response {
    match response.as_ref().and_then(stored_response) {
        Some(whole) => reply::with_receipt(delivery(WHOLE, whole), &receipt),
        None => reply::gone(&receipt, RawValue::NULL),
    }
}

/// A retry gets the status, the body and the headers that a transcript covers, if it is whole.
fn stored_response(Bytes(stored): &Bytes) -> Option<Response> {
    let Transcript { head, body, end } = Transcript::read(stored)?;
    let covered = [(CONTENT_TYPE, head.content_type), (LOCATION, head.location)];
    let covered = covered.into_iter().filter(|(_, value)| !value.is_empty());
    let headers = covered.map(|(name, value)| Some((name, value.try_into().ok()?)));
    let (status, body) = (head.status.try_into().ok()?, stored.slice_ref(body).into());
    (end == End::Complete).then_some(respond(status, headers.collect::<Option<_>>()?, body))
}

fn respond(status: StatusCode, headers: HeaderMap, body: Body) -> Response {
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

fn delivery(kind: &'static str, mut response: Response) -> Response {
    response
        .headers_mut()
        .insert(HeaderName::from_static(DELIVERY), HeaderValue::from_static(kind));
    response
}
