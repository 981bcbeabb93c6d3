//! Nodes that are dead, slow, huge or lying.

use std::time::Duration;

use aioum_chain::contracts::EndpointRegistry::setNodeSignerCall;
use aioum_core::{B256, Hello, market::Query};
use aioum_devnet::{
    on_both_stores,
    testing::{Fault, USDC, key},
};
use aioum_index::IndexConfig;
use aioum_io::fetch::{Fetcher, Reach};
use serde_json::{Value, json};

use crate::{
    fetcher::Loopback,
    scene::{config, scene},
    shop::tool,
};

on_both_stores! {
    a_node_is_live_only_while_it_answers_and_proves_its_key,
    a_node_speaks_for_its_own_services_only,
    a_bad_tool_spoils_nothing_else,
}

async fn a_node_is_live_only_while_it_answers_and_proves_its_key(store: &str) {
    let scene = scene!();
    let hung = scene.seller(4, "mcp:b", json!([tool("hung", "")])).await;
    hung.proxy.set_rule(|_| Fault::Hang);
    let seller = scene.seller(1, "mcp:a", json!([tool("echo", "")])).await;
    let index = scene.index(store).await;
    index.sells(&["echo"]).await;

    let old_hello = Hello::sign(&key(1), scene.chain().domain(), seller.address, B256::ZERO);
    let faults = [
        ("/hello", Fault::Cut, "cannot be reached"),
        ("/hello", Fault::Reply(200, json!(old_hello).to_string()), "did not prove"),
        ("/services", Fault::Reply(500, "{}".into()), "HTTP 500"),
        ("/services", Fault::Reply(200, "<html>".into()), "unusable answer"),
        ("/services", Fault::Reply(200, " ".repeat(5 << 20)), "longer than 4194304 bytes"),
    ];
    for (path, fault, words) in faults {
        seller.proxy.fail(path, usize::MAX, fault);
        index.complains(&seller, words).await;
        assert_eq!(index.search(Query::default()).await, []);
    }
    let offline = index.search(Query { offline: true, ..Query::default() }).await;
    assert_eq!((offline.len(), offline[0].live), (1, false));
    seller.proxy.heal();
    index.sells(&["echo"]).await;

    let registry = scene.deployments().endpoint_registry;
    scene.call(1, registry, setNodeSignerCall { signer: key(15).address() }).await;
    assert_eq!(index.synced().await.search(Query::default()).await, []);
    seller.shop.set_key(key(15));
    index.sells(&["echo"]).await;

    index.index.shutdown().await;
    let node_timeout = Duration::from_millis(50);
    let index = scene
        .index_with(IndexConfig { node_timeout, ..config(scene.chain().clone(), store) })
        .await;
    index.complains(&hung, "no whole answer came within 50ms").await;
}

async fn a_node_speaks_for_its_own_services_only(store: &str) {
    let scene = scene!();
    let honest = scene.seller(1, "mcp:honest", json!([tool("real", "")])).await;
    let liar = scene.seller(4, "mcp:liar", json!([])).await;
    liar.shop.set_services(json!([
        {"serviceId": honest.service, "tools": [tool("forged", "")]},
        {"serviceId": 99, "tools": [tool("unlisted", "")]},
        {"serviceId": liar.service, "category": "mcp:honest", "pricePerCall": "1", "tools": [tool("own", "")]},
    ]));
    let index = scene.index(store).await;
    index.sells(&["real", "own"]).await;
    let own = index.search(Query::text("own")).await.remove(0);
    assert_eq!((&*own.category, own.prices[0].units), ("mcp:liar", USDC));

    // Another's node and key do not make its tools the liar's.
    scene.set_endpoint(4, &honest.proxy.url()).await;
    scene
        .call(
            4,
            scene.deployments().endpoint_registry,
            setNodeSignerCall { signer: honest.address },
        )
        .await;
    index.complains(&liar, "did not prove").await;
    scene.set_endpoint(4, "data:,\0").await;
    index.complains(&liar, "has not registered an http").await;
    index.sells(&["real"]).await;
    index.index.shutdown().await;

    let fetcher = Fetcher::with_resolver(Reach::Public, Loopback);
    let index =
        scene.index_with(IndexConfig { fetcher, ..config(scene.chain().clone(), store) }).await;
    index.complains(&honest, "127.0.0.1, which is not a public address").await;
}

async fn a_bad_tool_spoils_nothing_else(store: &str) {
    let scene = scene!();
    let seller = scene.seller(1, "mcp:a\0b", json!([])).await;
    let api = scene.list(1, "http:quotes", USDC).await;
    let deep = (0..100).fold(json!({}), |inner, _| json!({"items": inner}));
    let tools = json!([
        tool("long", &"é\0".repeat(50_000)),
        {"name": "deep", "inputSchema": deep},
        {"name": "wide", "inputSchema": {"description": "x".repeat(40_000)}},
        {"name": "tricky", "inputSchema": {"a": 1, "b": 2}},
        tool("long", "A second of that name"), tool("", ""), tool("new\nline", ""), {"name": 7}, null,
    ]);
    let apis = json!([{"path": "/v1/", "model": "oracle-7b"}, {"path": "@elsewhere.test/"}]);
    let services = json!([
        {"serviceId": seller.service, "tools": tools},
        {"serviceId": api, "description": "Share prices", "tools": [], "apis": apis},
    ]);
    // serde_json gives this key a meaning when it comes first, as it would once keys are sorted.
    seller.shop.set_services(
        services.to_string().replace("\"b\":", "\"$serde_json::private::RawValue\":"),
    );
    let index = scene.index(store).await;
    index.sells(&["long", "deep", "wide", "tricky", "http:quotes"]).await;
    index.complains(&seller, "5 tools are left out").await;
    for listing in index.search(Query::default()).await {
        let is_long = listing.tool.as_deref() == Some("long");
        assert_eq!(listing.input_schema.is_some(), is_long);
        assert_eq!(listing.description.chars().count() == 4000, is_long);
    }
    assert_eq!(index.names(Query::text("share price")).await, ["http:quotes"]);
    assert_eq!(json!(index.search(Query::text("oracle")).await[0].apis), json!([apis[0]]));

    // A node that leaves its tools to `tools/list`.
    seller.shop.set_pages(vec![json!([tool("first", "")]), json!([tool("second", "")])]);
    seller.shop.set_services(json!([{"serviceId": seller.service}]));
    index.sells(&["first", "second"]).await;
    seller.shop.set_pages(vec![Value::Array(Vec::new()); 1000]);
    index.complains(&seller, "more than 100 pages").await;
}
