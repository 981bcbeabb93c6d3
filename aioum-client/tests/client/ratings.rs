//! A rating says how the operator did, and not how its caller did.

use crate::http::{Api, settle};

#[tokio::test]
async fn a_callers_wrong_requests_are_not_rated() {
    let scene = scene!();
    let (api, agent) = (Api::open(&scene).await, scene.agent("10 USDC").await);
    api.gate.add_permits(3);
    for _ in 0..3 {
        api.get(&agent, "/events").await.bytes().await.unwrap();
        assert_eq!(api.get(&agent, "/nowhere").await.status, 404);
        assert_eq!(api.get(&agent, "/echo").await.status, 405);
    }
    assert_eq!(api.get(&agent, "/broken").await.status, 500);
    settle(&scene, agent, 3).await;
    assert_eq!(scene.scores(), [75]);
}
