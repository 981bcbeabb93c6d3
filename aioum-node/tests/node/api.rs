//! Selling an HTTP API.

use std::time::Duration;

use aioum_core::{Answer, Outcome, wire::Reason};
use aioum_node::{HttpApi, Limits};
use axum::http::StatusCode;
use reqwest::Method;

use crate::{
    buyer::{Got, request},
    scene::scene,
    upstream::{Backend, KEY, sell},
};

const FREE: Answer = Answer::Unbilled(Outcome::Failed);

#[tokio::test]
async fn the_upstream_gets_the_request_once_and_unchanged() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let api = HttpApi::new(backend.upstream("/v2/?plan=cheap"));
    let (node, bound) = sell(&scene, api, Limits::default()).await;
    let (target, body) = (
        "/api/a%2Fb/?q=x%20y&plan=dear",
        (0..1 << 20).map(|n: u32| n.to_le_bytes()[0]).collect::<Vec<_>>(),
    );
    let unpaid = request(&node, Method::POST, target).body(body.clone());
    Got::of(unpaid).await.assert_refused(402, Reason::PaymentRequired);

    backend.will_answer((StatusCode::CREATED, [("location", "/made"), ("x-own", "1")], "made"));
    let (call, paid) = bound.paid(&node, Method::POST, target, &body);
    let paid = paid
        .header("x-custom", "kept")
        .header("authorization", "Bearer mine")
        .header("x-api-key", "mine");
    let (retry, altered) = (paid.try_clone().unwrap(), paid.try_clone().unwrap().body("other"));
    let (answer, got) = bound.finish(&node, (call, paid)).await;
    assert_eq!(
        (answer, got.status, got.text(), got.header("x-own")),
        (Answer::Delivered, 201, "made".into(), Some("1"))
    );
    let (_, again) = bound.finish(&node, (call, retry)).await;
    assert_eq!(
        (again.status, again.header("location"), &again.body),
        (201, Some("/made"), &got.body)
    );
    Got::of(altered).await.assert_refused(402, Reason::BadPayment);

    let [(head, seen)] = std::mem::take(&mut *backend.seen.lock().unwrap()).try_into().unwrap();
    assert_eq!(head.uri, "/v2/a%2Fb/?q=x%20y&plan=cheap");
    assert!(seen == body && !head.headers.contains_key("aioum-payment"));
    assert_eq!(
        ["x-custom", "authorization", "x-api-key"].map(|name| &head.headers[name]),
        ["kept", "Bearer mine", KEY]
    );
    bound.assert_settles_at(&scene.net, &node, 1).await;
}

#[tokio::test]
async fn no_spelling_of_a_path_is_served_unpaid_or_leaves_the_api() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let (node, bound) =
        sell(&scene, HttpApi::new(backend.upstream("/public")), Limits::default()).await;
    for method in [Method::GET, Method::HEAD, Method::POST, Method::OPTIONS] {
        for (target, status) in [
            ("/api", 402),
            ("/api/x/", 402),
            ("/api//x", 402),
            ("/api/x%2Fy", 402),
            ("//api/x", 404),
            ("/api%2Fx", 404),
            ("/API/x", 404),
            ("/apix", 404),
        ] {
            assert_eq!(
                Got::of(request(&node, method.clone(), target)).await.status,
                status,
                "{target}"
            );
        }
    }
    for target in ["/api/..%2Fadmin", "/api/%252e%252e/admin", "/api/..;/admin", "/api/..%5Cadmin"]
    {
        let (answer, got) = bound.get(&node, target).await;
        assert_eq!((answer, got.status), (FREE, 400));
    }
    assert_eq!(bound.finish(&node, bound.paid(&node, Method::TRACE, "/api", b"")).await.0, FREE);
    let garbled = request(&node, Method::GET, "/api").header("aioum-payment", "?");
    Got::of(garbled).await.assert_refused(400, Reason::InvalidParams);
    assert_eq!(backend.count(), 0);
}

#[tokio::test]
async fn an_upstream_that_fails_or_hangs_is_free() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let limits = Limits { call_timeout: Duration::from_secs(3), ..Limits::default() };
    let (node, bound) = sell(&scene, HttpApi::new(backend.upstream("")), limits).await;
    for (status, billed, shown) in [
        (200, true, 200),
        (500, false, 500),
        (410, false, 410),
        (302, true, 302),
        (402, false, 502),
    ] {
        backend.will_answer((
            StatusCode::from_u16(status).unwrap(),
            [("location", "/elsewhere")],
            "words",
        ));
        let (answer, got) = bound.get(&node, "/api/x").await;
        assert_eq!((answer, got.status), (if billed { Answer::Delivered } else { FREE }, shown));
    }
    let (answer, got) = bound.get(&node, "/api/x").await;
    assert_eq!((answer, got.status), (FREE, 504));
    drop(backend);
    let (answer, got) = bound.get(&node, "/api/x").await;
    assert_eq!((answer, got.status), (FREE, 502));
    bound.assert_settles_at(&scene.net, &node, 2).await;
}

#[tokio::test]
async fn credentials_never_reach_the_buyer() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let upstream =
        backend.upstream("/?token=in-the-query").header("Api-Version", "2023-06-01").unwrap();
    let (node, bound) = sell(&scene, HttpApi::new(upstream), Limits::default()).await;
    let stars = "*".repeat(KEY.len());

    let headers =
        [("x-echo", KEY), ("location", "/?token=in-the-query"), ("set-cookie", "session=1")];
    backend.will_answer((headers, format!("{KEY} 2023-06-01 sk-")));
    let (_, got) = bound.get(&node, "/api").await;
    assert_eq!(got.text(), format!("{stars} 2023-06-01 sk-"));
    assert_eq!(
        ["x-echo", "location", "set-cookie"].map(|name| got.header(name)),
        [Some(&*stars), Some("/api/?token=************"), None]
    );

    let feed = backend.will_stream("text/event-stream");
    KEY.chars().chain(['!']).for_each(|letter| feed.send(Ok(letter.into())).unwrap());
    drop(feed);
    assert_eq!(bound.get(&node, "/api").await.1.text(), format!("{stars}!"));

    backend.will_answer((StatusCode::UNAUTHORIZED, format!("wrong key {}", &KEY[..9])));
    backend.will_answer(([("content-encoding", "gzip")], "unreadable"));
    for _ in 0..2 {
        let (answer, got) = bound.get(&node, "/api").await;
        assert!(answer == FREE && got.status == 502 && !got.text().contains("sk-"));
    }
}

#[tokio::test]
async fn a_key_cannot_be_read_in_ranges_or_from_a_link() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let upstream = backend.upstream("").header("X-Token", "c2Vj/cmV0+a2V5==").unwrap();
    let (node, bound) = sell(&scene, HttpApi::new(upstream), Limits::default()).await;
    backend
        .will_answer(([("accept-ranges", "bytes")], r"c2Vj%2FcmV0%2Ba2V5%3D%3D c2Vj\/cmV0+a2V5=="));
    let (call, paid) = bound.paid(&node, Method::GET, "/api", b"");
    let (_, got) = bound.finish(&node, (call, paid.header("range", "bytes=0-6"))).await;
    assert_eq!((got.text().replace('*', ""), got.header("accept-ranges")), (" ".into(), None));
    assert!(!backend.seen.lock().unwrap()[0].0.headers.contains_key("range"));
}

#[tokio::test]
async fn a_redirect_within_the_api_leads_back_to_the_node() {
    let (scene, backend) = (scene!(), Backend::start().await);
    let (node, bound) =
        sell(&scene, HttpApi::new(backend.upstream("/v2")), Limits::default()).await;
    for (sent, shown) in [
        (&*format!("{}/v2/items/?page=2", backend.url()), "/api/items/?page=2"),
        ("/v2", "/api"),
        ("next", "/api/next"),
        ("/v20/items", "/v20/items"),
        ("https://example.com/v2/items", "https://example.com/v2/items"),
    ] {
        backend.will_answer((StatusCode::TEMPORARY_REDIRECT, [("location", sent)]));
        assert_eq!(bound.get(&node, "/api/items").await.1.header("location"), Some(shown));
    }
}
