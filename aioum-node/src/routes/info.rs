//! What a node tells anyone, for nothing.

use aioum_core::{
    B256, Hello,
    wire::{Reason, Refused},
};
use axum::{
    Json,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::json;

use super::{Shared, caller::Caller};

#[derive(Deserialize)]
pub(super) struct Challenge {
    nonce: B256,
}

pub(super) async fn health(State(app): Shared) -> Response {
    let (operator, service) = (app.registered.operator, app.registered.service_ids[0]);
    let fault = app.check_health().err().map(|error| Refused::from(error).message);
    let mut body = json!({
        "ok": fault.is_none(),
        "operator": operator.to_string(),
        "serviceId": service.to_string(),
    });
    let Some(fault) = fault else { return Json(body).into_response() };
    body["error"] = fault.into();
    (StatusCode::SERVICE_UNAVAILABLE, Json(body)).into_response()
}

pub(super) async fn services(State(app): Shared) -> Response {
    Json(&app.catalog.services).into_response()
}

pub(super) async fn descriptor(State(app): Shared, Path(number): Path<String>) -> Response {
    let index = number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    match index.and_then(|index| app.catalog.descriptors.get(index)) {
        Some(descriptor) => Json(descriptor).into_response(),
        None => app.refuse(Refused::new(Reason::UnknownMethod, "the node has no such descriptor")),
    }
}

/// ERC-8004's registration file.
pub(super) async fn agent_file(State(app): Shared) -> Response {
    let (node, deployments) = (&app.registered, &app.deployments);
    let registry = format!("{}:{}", deployments.domain().network(), deployments.identity_registry);
    let first = &app.catalog.services[0];
    Json(json!({
        "type": "https://eips.ethereum.org/EIPS/eip-8004#registration-v1",
        "name": first["category"],
        "description": first["description"],
        "services": [{"name": "MCP", "endpoint": format!("{}/mcp", node.url)}],
        "x402Support": true,
        "active": true,
        "registrations": [{"agentId": node.agent_id, "agentRegistry": registry}],
        "supportedTrust": ["reputation", "crypto-economic"],
    }))
    .into_response()
}

pub(super) async fn hello(
    State(app): Shared,
    challenge: Result<Query<Challenge>, QueryRejection>,
) -> Response {
    let Ok(Query(Challenge { nonce })) = challenge else {
        return app.refuse(Refused::new(Reason::InvalidParams, "give `nonce` as 32 bytes in hex"));
    };
    // A buyer asks this before it deposits, which it should not do with a node that cannot serve.
    if let Err(error) = app.check_health() {
        return app.refuse(error.into());
    }
    app.till.book.demand.note_newcomer();
    let journal = &app.till.book.journal;
    Json(Hello::sign(&journal.keys()[0], journal.domain(), app.registered.operator, nonce))
        .into_response()
}

pub(super) async fn local_metrics(app: Shared, caller: Caller) -> Response {
    if caller.local {
        return metrics(app).await;
    }
    app.refuse(Refused::new(Reason::Forbidden, "the node's metrics are for its operator"))
}

pub(super) async fn metrics(State(app): Shared) -> Response {
    let (metrics, book) = (&app.till.metrics, &app.till.book);
    metrics.running_calls.set(app.till.running.len().try_into().unwrap_or(i64::MAX));
    metrics.loaded_sessions.set(book.loaded_count().try_into().unwrap_or(i64::MAX));
    metrics.chain_lag_seconds.set(book.view.lag().cast_signed());
    let content_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, content_type)], metrics.render()).into_response()
}
