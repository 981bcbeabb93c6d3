//! Answers that come in pieces.

use std::{io, time::Duration};

use aioum_core::{
    Answer, Outcome,
    wire::http::{End, Transcript},
};
use aioum_devnet::testing::until;
use aioum_node::{HttpApi, Limits};
use reqwest::Method;

use crate::{
    scene::scene,
    upstream::{Backend, sell},
};

#[tokio::test]
async fn a_buyer_that_hangs_up_after_one_event_pays_once() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let (node, bound) = sell(&scene, HttpApi::new(backend.upstream("")), Limits::default()).await;
    let feed = backend.will_stream("text/event-stream");
    feed.send(Ok("data: 1\n\n".into())).unwrap();
    let (call, request) = bound.paid(&node, Method::GET, "/api/events", b"");
    let mut response = request.send().await.unwrap();
    assert_eq!(response.chunk().await.unwrap().unwrap(), "data: 1\n\n");
    drop(response);

    let (answer, got) = bound.cancel(&node, call).await;
    let Transcript { body, end, .. } = Transcript::read(&got.body).unwrap();
    assert_eq!((answer, body, end), (Answer::Delivered, &b"data: 1\n\n"[..], End::Cut));
    feed.closed().await;
    backend.will_answer("next");
    assert_eq!(bound.get(&node, "/api/next").await.0, Answer::Delivered);
    bound.assert_settles_at(&scene.net, &node, 2).await;
}

#[tokio::test]
async fn a_stream_that_nobody_saw_is_kept_whole_for_the_retry() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let (node, bound) = sell(&scene, HttpApi::new(backend.upstream("")), Limits::default()).await;
    let (call, request) = bound.paid(&node, Method::GET, "/api/events", b"");
    tokio::select! {
        response = request.try_clone().unwrap().send() => panic!("{response:?}"),
        () = until("the upstream is asked", async || backend.count() == 1) => {}
    }
    let feed = backend.will_stream("text/event-stream");
    for event in ["data: 1\n\n", "data: 2\n\n"] {
        feed.send(Ok(event.into())).unwrap();
    }
    drop(feed);
    let (answer, got) = bound.finish(&node, (call, request)).await;
    assert_eq!(
        (answer, got.text(), backend.count()),
        (Answer::Delivered, "data: 1\n\ndata: 2\n\n".into(), 1)
    );
}

#[tokio::test]
async fn a_stream_that_breaks_or_stalls_is_free_and_ends_in_an_error() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let limits = Limits { call_timeout: Duration::from_secs(3), ..Limits::default() };
    let (node, bound) = sell(&scene, HttpApi::new(backend.upstream("")), limits).await;
    for breaks in [true, false] {
        let feed = backend.will_stream("text/event-stream");
        feed.send(Ok("data: 1\n\n".into())).unwrap();
        let (call, request) = bound.paid(&node, Method::GET, "/api/events", b"");
        let mut response = request.send().await.unwrap();
        assert!(response.chunk().await.unwrap().is_some());
        if breaks {
            feed.send(Err(io::Error::other("crashed"))).unwrap();
        }
        response.chunk().await.unwrap_err();
        assert_eq!(bound.cancel(&node, call).await.0, Answer::Unbilled(Outcome::Failed));
    }

    // The buyer gives up on an upstream that has sent its head and nothing more.
    let _feed = backend.will_stream("text/event-stream");
    let (call, request) = bound.paid(&node, Method::GET, "/api/events", b"");
    drop(request.send().await.unwrap());
    assert_eq!(bound.cancel(&node, call).await.0, Answer::Unbilled(Outcome::Failed));
    bound.assert_settles_at(&scene.net, &node, 0).await;
}

#[tokio::test]
async fn an_answer_too_long_to_store_still_has_its_receipt() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let limits = Limits { max_stored_response_bytes: 1 << 20, ..Limits::default() };
    let (node, bound) = sell(&scene, HttpApi::new(backend.upstream("")), limits).await;
    backend.will_answer(vec![7u8; 3 << 20]);
    let (call, request) = bound.paid(&node, Method::GET, "/api/file", b"");
    let (answer, got) = bound.finish(&node, (call, request)).await;
    assert_eq!((answer, got.body.len()), (Answer::Delivered, 3 << 20));
    assert_eq!(bound.cancel(&node, call).await.1.status, 410);
}
