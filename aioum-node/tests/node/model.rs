//! Selling a model at a flat price.

use aioum_core::{Answer, Outcome};
use aioum_node::{HttpApi, Limits, Model, UpstreamError};
use axum::Json;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    buyer::get,
    scene::scene,
    upstream::{Backend, sell},
};

const CHAT: &str = "/api/chat/completions";

#[tokio::test]
async fn a_call_buys_one_bounded_answer_of_one_model() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let api =
        HttpApi::model(backend.upstream("/v1"), Model { max_tokens: 100, ..Model::new("small") });
    let (node, bound) = sell(&scene, api, Limits::default()).await;
    assert_eq!(get(&node, "/api/models").await.json()["data"][0]["id"], "small");
    let ask = async |path, body: Value| {
        bound
            .finish(&node, bound.paid(&node, Method::POST, path, body.to_string().as_bytes()))
            .await
    };
    for (path, body) in [
        (CHAT, json!({"model": "large"})),
        (CHAT, json!({"n": 50})),
        (CHAT, json!({"service_tier": "priority"})),
        (CHAT, json!("text")),
        ("/api/completions", json!({"prompt": ["one", "two"]})),
        ("/api/fine_tuning/jobs", json!({})),
    ] {
        let (answer, got) = ask(path, body).await;
        assert_eq!((answer, got.status), (Answer::Unbilled(Outcome::Failed), 400));
    }
    assert_eq!(backend.count(), 0);
    for (asked, sent) in [
        (json!({}), json!({"model": "small", "max_completion_tokens": 100})),
        (json!({"max_tokens": 7, "n": 1}), json!({"model": "small", "max_tokens": 7, "n": 1})),
        (
            json!({"max_tokens": 999, "n_predict": -1}),
            json!({"model": "small", "max_tokens": 100, "n_predict": 100}),
        ),
    ] {
        backend.will_answer("{}");
        assert_eq!(ask(CHAT, asked).await.0, Answer::Delivered);
        let (head, body) = backend.seen.lock().unwrap().pop().unwrap();
        assert_eq!(
            (head.uri.path(), serde_json::from_slice::<Value>(&body).unwrap()),
            ("/v1/chat/completions", sent)
        );
    }
}

#[tokio::test]
async fn a_stream_is_billed_only_if_the_model_finished() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let api = HttpApi::model(backend.upstream("/v1"), Model::new("small"));
    let (node, bound) = sell(&scene, api, Limits::default()).await;
    for (ending, finished) in [
        ("data: [DONE]\n\n", true),
        ("data: {\"choices\": [{\"finish_reason\": \"stop\"}]}\r\n\r\n", true),
        ("data: {\"error\": {\"message\": \"out of memory\"}}\n\ndata: [DONE]\n\n", false),
        ("", false),
    ] {
        let feed = backend.will_stream("text/event-stream");
        feed.send(Ok("data: {\"choices\": [{\"delta\": {\"content\": \"error\"}}]}\n\n".into()))
            .unwrap();
        let (call, request) = bound.paid(&node, Method::POST, CHAT, br#"{"stream": true}"#);
        let response = request.send().await.unwrap();
        feed.send(Ok(ending.into())).unwrap();
        drop(feed);
        assert_eq!(response.bytes().await.is_ok(), finished);
        assert_eq!(bound.cancel(&node, call).await.0 == Answer::Delivered, finished);
    }
    bound.assert_settles_at(&scene.net, &node, 2).await;
}

#[tokio::test]
async fn the_model_is_chosen_only_when_there_is_one() {
    let backend = Backend::start().await;
    backend.will_answer(Json(json!({"data": [{"id": "only"}]})));
    backend.will_answer(Json(json!({"data": [{"id": "small"}, {"id": "large"}]})));
    assert_eq!(Model::only_one_of(&backend.upstream("/v1")).await, Ok(Model::new("only")));
    assert_eq!(
        Model::only_one_of(&backend.upstream("/v1")).await,
        Err(UpstreamError::WhichModel(2))
    );
}
