//! reqwest, against the plain servers and the peers' sellers.

use std::{fs, sync::Arc};

use axum::body::Bytes;
use bench_timing::time;
use reqwest::{Client, RequestBuilder};
use tokio::runtime::Runtime;

use crate::{CALLERS, SMALL, large, rate, servers::Text, signing::Key};

fn client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

async fn send(request: RequestBuilder) -> Bytes {
    let response = request.send().await.unwrap();
    let (status, body) = (response.status(), response.bytes().await.unwrap());
    assert!(status.is_success(), "{status}: {body:?}");
    body
}

async fn echo(request: RequestBuilder, text: &Text) {
    let answer: Text = serde_json::from_slice(&send(request.json(text)).await).unwrap();
    assert!(answer.text == text.text);
}

pub fn one_caller(runtime: &Runtime, server: &str) {
    let (client, key) = (client(), Key::new());
    let (echo_url, floor_url) = (format!("{server}/echo"), format!("{server}/floor"));
    for (name, text) in [("call", SMALL.to_owned()), ("large", large())] {
        let text = Text { text };
        time(name, |_| runtime.block_on(echo(client.post(&echo_url), &text)));
    }
    time("floor", |amount| {
        let body = [&amount.to_be_bytes()[..], &key.sign(amount)].concat();
        key.check(amount, &runtime.block_on(send(client.post(&floor_url).body(body))));
    });
}

/// Makes one call for each line of `file`, which is its `header`. Caller 0 has the first lines.
pub async fn crowd(url: &str, header: &str, file: &str) {
    let payments: Vec<_> = fs::read_to_string(file).unwrap().lines().map(str::to_owned).collect();
    let (calls, text) = (payments.len(), Arc::new(Text { text: SMALL.to_owned() }));
    let (client, url, header) = (client(), url.to_owned(), header.to_owned());
    let call = move |caller: usize, turn: usize| {
        let payment = &payments[caller * (calls / CALLERS) + turn];
        let (request, text) = (client.post(&url).header(&header, payment), text.clone());
        async move { echo(request, &text).await }
    };
    println!("rate {}", rate(calls, call).await);
}
