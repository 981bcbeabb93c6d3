//! Telling that a request repeats an earlier one, as a client's own retry does.

use aioum_core::{B256, request_hash};

use super::{Goods, Order};
use crate::request::Request;

/// Headers that clients and tracers change from one try to the next.
const PER_TRY: [&str; 18] = [
    "amz-sdk-request",
    "b3",
    "baggage",
    "date",
    "elastic-apm-traceparent",
    "newrelic",
    "request-id",
    "sentry-trace",
    "sw8",
    "traceparent",
    "tracestate",
    "uber-trace-id",
    "x-amzn-trace-id",
    "x-client-request-id",
    "x-cloud-trace-context",
    "x-correlation-id",
    "x-ms-client-request-id",
    "x-request-id",
];
const PER_TRY_PREFIXES: [&str; 5] =
    ["x-b3-", "x-datadog-", "x-instana-", "x-retry", "x-stainless-"];
/// Cookies that load balancers change with any reply, and that say nothing of who asks.
const BALANCER_COOKIES: [&str; 3] = ["AWSALB", "__cf", "_cfuvid"];

/// The same for two orders if the answer to one may be given for the other.
///
/// Headers count, since they may say for whom a request is made. A tool call to a category goes
/// elsewhere after a timeout, while a request stays one request wherever it is routed.
pub(super) fn fingerprint(order: &Order<'_>, key: Option<&str>) -> B256 {
    let node = order.target.url().as_str();
    let (place, content) = match &order.goods {
        Goods::Tool { .. } => (node, order.hash),
        Goods::Http(request) => (order.place(), content_of(request, order.hash)),
    };
    request_hash("repeat", &[place.as_bytes(), &content[..], key.unwrap_or_default().as_bytes()])
}

fn content_of(request: &Request, hash: B256) -> B256 {
    let boundary = boundary_of(request);
    let hash = boundary.map_or(hash, |boundary| hash_of_form(request, boundary));
    let mut headers: Vec<_> = request
        .headers()
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_bytes()))
        .filter(|(name, _)| !(is_per_try(name) || *name == "content-type" && boundary.is_some()))
        .flat_map(|(name, value)| parts_of(name, value).map(move |part| (name, part)))
        .collect();
    headers.sort_by_key(|(name, _)| *name);
    let fields = headers.into_iter().flat_map(|(name, value)| [name.as_bytes(), value]);
    request_hash("headers", &fields.chain([&hash[..]]).collect::<Vec<_>>())
}

/// A header's value, or each of its cookies that counts.
fn parts_of<'a>(name: &str, value: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let is_cookie = name == "cookie";
    let is_balancers =
        |cookie: &[u8]| BALANCER_COOKIES.iter().any(|name| cookie.starts_with(name.as_bytes()));
    let parts = value.split(move |byte| is_cookie && *byte == b';').map(<[u8]>::trim_ascii);
    parts.filter(move |part| !(is_cookie && is_balancers(part)))
}

fn is_per_try(name: &str) -> bool {
    PER_TRY.contains(&name) || PER_TRY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// A form is sent with a new random boundary each time.
fn boundary_of(request: &Request) -> Option<&str> {
    let kind = request.headers().get("content-type")?.to_str().ok()?;
    let (_, boundary) = kind.strip_prefix("multipart/")?.split_once("boundary=")?;
    Some(boundary.split(';').next()?.trim_matches('"')).filter(|boundary| !boundary.is_empty())
}

fn hash_of_form(request: &Request, boundary: &str) -> B256 {
    let target = request.path_and_query();
    let lines = request.body().split(|byte| *byte == b'\n');
    let is_boundary = |line: &[u8]| {
        line.strip_prefix(b"--").is_some_and(|rest| rest.starts_with(boundary.as_bytes()))
    };
    let lines = lines.map(|line| if is_boundary(line) { b"--" } else { line });
    let head = [request.method.as_str().as_bytes(), target.as_bytes()];
    request_hash("form", &head.into_iter().chain(lines).collect::<Vec<_>>())
}
