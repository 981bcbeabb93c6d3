//! A reverse proxy that adds the operator's credentials and shows them to nobody.

use aioum_chain::{Url, http};
use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header, request::Parts},
};
use tokio::time;

use super::{Answer, Break, Model, Upstream, answer::failed};
use crate::Limits;

/// Headers that pass in neither way: those about one connection (RFC 9110, 7.6.1), about the
/// payment, and those by which some servers take another path.
const OWN_HEADERS: [&str; 18] = [
    "connection",
    "expect",
    "host",
    "keep-alive",
    "payment-required",
    "payment-response",
    "payment-signature",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-original-url",
    "x-payment",
    "x-payment-response",
    "x-rewrite-url",
];

/// Headers by which a buyer could have an answer cut up or recoded, and so get past its masking.
const RESHAPING: [&str; 4] = ["accept-charset", "if-range", "range", "request-range"];

/// An HTTP API that is sold by the request.
#[derive(Clone, Debug)]
pub struct HttpApi {
    upstream: Upstream,
    client: reqwest::Client,
    model: Option<Model>,
}

impl HttpApi {
    /// Sells every path under the upstream's URL.
    pub fn new(upstream: Upstream) -> Self {
        Self { upstream, client: http::client(), model: None }
    }

    /// Sells one model of an OpenAI-compatible upstream, whose URL usually ends in `/v1`.
    pub fn model(upstream: Upstream, model: Model) -> Self {
        Self { model: Some(model), ..Self::new(upstream) }
    }

    pub(crate) fn sold_model(&self) -> Option<&Model> {
        self.model.as_ref()
    }

    /// Serves a request. `path` is what follows the prefix that the API is sold under.
    pub(crate) async fn forward(
        &self,
        head: &Parts,
        path: &str,
        body: Bytes,
        limits: &Limits,
    ) -> Answer {
        let request = match self.request(head, path, body) {
            Ok(request) => request,
            Err(words) => return Answer::error(StatusCode::BAD_REQUEST, words),
        };
        let secrets = &self.upstream.secrets;
        let answer = async {
            let response = time::timeout(limits.call_timeout, request.send()).await;
            let response = response.map_err(|_| Break::Silent)?.map_err(|e| failed(e, secrets))?;
            let prefix = head.uri.path().strip_suffix(path).unwrap_or_default();
            let headers = self.answer_headers(&response, prefix)?;
            Answer::read(response, headers, secrets, self.model.is_some(), limits).await
        };
        answer.await.unwrap_or_else(Answer::from)
    }

    fn request(
        &self,
        head: &Parts,
        path: &str,
        mut body: Bytes,
    ) -> Result<reqwest::RequestBuilder, String> {
        // TRACE would echo the credentials.
        if head.method == Method::TRACE || head.method == Method::CONNECT {
            return Err(format!("{} is not served", head.method));
        } else if climbs(path) {
            return Err("a path may not have `.` or `..` segments".into());
        }
        let mut headers = end_to_end(&head.headers);
        headers.remove(header::CONTENT_LENGTH);
        if let Some(model) = &self.model {
            body = model.confine(&head.method, path, &body)?.into();
            // A provider's headers can choose another project, tier or price.
            headers.clear();
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        if !self.upstream.secrets.is_empty() {
            for name in RESHAPING {
                headers.remove(name);
            }
        }
        // A compressed answer could not be masked.
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.extend(self.upstream.headers.clone());
        let url = self.upstream.url_of(path, head.uri.query());
        if !url.username().is_empty() {
            headers.remove(header::AUTHORIZATION);
        }
        Ok(self.client.request(head.method.clone(), url).headers(headers).body(body))
    }

    fn answer_headers(
        &self,
        response: &reqwest::Response,
        prefix: &str,
    ) -> Result<HeaderMap, Break> {
        let (secrets, status) = (&self.upstream.secrets, response.status().as_u16());
        let mut headers = end_to_end(response.headers());
        let encoded =
            headers.get(header::CONTENT_ENCODING).is_some_and(|value| value != "identity");
        // Such refusals are of the operator, and often quote a part of its key.
        let refused = matches!(status, 101 | 402 | 407) || (status == 401 && !secrets.is_empty());
        if refused || (encoded && !secrets.is_empty()) {
            tracing::warn!(
                status,
                encoded,
                "an upstream's answer was withheld; check its credentials"
            );
            return Err(Break::Failed);
        }
        if let Some(location) = self.upstream.location_under(prefix, response) {
            headers.insert(header::LOCATION, location);
        }
        // A cookie could be a session on the operator's account.
        headers.remove(header::SET_COOKIE);
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store, no-transform"));
        // nginx would hold a stream's events back.
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        if !secrets.is_empty() {
            headers.remove(header::ACCEPT_RANGES);
        }
        for value in headers.values_mut().filter(|_| !secrets.is_empty()) {
            let mut bytes = value.as_bytes().to_vec();
            secrets.mask(&mut bytes);
            *value = HeaderValue::from_bytes(&bytes).map_err(|_| Break::Failed)?;
        }
        Ok(headers)
    }
}

impl Upstream {
    /// A `Location` in the sold part of the upstream, as the path at which a buyer reaches it.
    fn location_under(&self, prefix: &str, response: &reqwest::Response) -> Option<HeaderValue> {
        let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
        let mut asked = response.url().clone();
        // A location that is only a fragment would take on the operator's query.
        asked.set_query(None);
        let url = asked.join(location).ok()?;
        let rest = url.path().strip_prefix(self.url.path().trim_end_matches('/'))?;
        let is_sold =
            url.origin() == self.url.origin() && (rest.is_empty() || rest.starts_with('/'));
        // A second slash at the start would name another host.
        let path = format!("/{}", format!("{prefix}{rest}").trim_start_matches('/'));
        is_sold.then(|| (path + &url[url::Position::AfterPath..]).try_into().ok())?
    }

    /// The operator's query parameters stand in place of the buyer's.
    pub(super) fn url_of(&self, path: &str, query: Option<&str>) -> Url {
        let mut url = self.url.clone();
        if !path.is_empty() {
            url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/')));
        }
        let own: Vec<_> = self.url.query().into_iter().flat_map(|own| own.split('&')).collect();
        let name = |pair: &str| {
            url::form_urlencoded::parse(pair.as_bytes()).next().map(|p| p.0.into_owned())
        };
        let theirs = query.into_iter().flat_map(|query| query.split('&'));
        let theirs = theirs.filter(|pair| own.iter().all(|own| name(own) != name(pair)));
        let pairs: Vec<_> = theirs.chain(own.iter().copied()).collect();
        url.set_query((!pairs.is_empty()).then(|| pairs.join("&")).as_deref());
        url
    }
}

fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<_> = listed.flat_map(|value| value.split(',')).map(str::trim).collect();
    let passes = |name: &HeaderName| {
        let name = name.as_str();
        !OWN_HEADERS.contains(&name)
            && !name.starts_with("aioum-")
            && !listed.iter().any(|listed| listed.eq_ignore_ascii_case(name))
    };
    let passing = headers.iter().filter(|(name, _)| passes(name));
    passing.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Whether any server, however often it decodes the path, could find a way out of the sold part.
fn climbs(path: &str) -> bool {
    let mut path = path.to_lowercase();
    for _ in 0..3 {
        path = path.replace("%25", "%");
    }
    let path = path.replace("%2e", ".").replace("%2f", "/").replace("%5c", "/").replace("%3b", ";");
    path.split(['/', '\\']).any(|segment| matches!(segment.split(';').next(), Some("." | "..")))
}
