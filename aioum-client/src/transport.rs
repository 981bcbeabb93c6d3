//! One request to a node or a facilitator, and its whole reply.

use aioum_chain::{Url, http};
use bytes::Bytes;
use reqwest::{
    Client, RequestBuilder,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde::Serialize;

use crate::{error::Error, target};

/// More than any reply needs that is not a result.
pub(crate) const SMALL_REPLY: usize = 1 << 20;

pub(crate) struct Received {
    pub status: u16,
    pub headers: HeaderMap,
    /// `None` if it is over the limit.
    pub body: Option<Bytes>,
}

impl Received {
    pub fn bytes(&self) -> &[u8] {
        self.body.as_deref().unwrap_or_default()
    }
}

pub(crate) fn post(client: &Client, url: Url, json: Bytes) -> RequestBuilder {
    client.post(url).header(CONTENT_TYPE, HeaderValue::from_static("application/json")).body(json)
}

pub(crate) fn to_json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("our own messages have only string keys").into()
}

pub(crate) async fn receive(request: RequestBuilder, limit: usize) -> reqwest::Result<Received> {
    let mut response = request.send().await?;
    let (status, headers) = (response.status().as_u16(), std::mem::take(response.headers_mut()));
    Ok(Received { status, headers, body: http::read_body(response, limit).await?.map(Bytes::from) })
}

pub(crate) fn unreachable(url: &Url, error: reqwest::Error) -> Error {
    Error::Unreachable { url: target::shown(url), reason: http::describe(error) }
}
