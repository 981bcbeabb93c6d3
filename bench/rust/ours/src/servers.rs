//! An unpaid echo, the floor of a paid call, and an x402 facilitator that approves everything.

use std::{fs::File, io::Write, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    routing::{get, post},
    serve::ListenerExt,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpListener;

use crate::signing::Key;

const NETWORK: &str = "eip155:84532";

#[derive(Deserialize, Serialize)]
pub struct Text {
    pub text: String,
}

pub async fn serve(log: &str) {
    let (key, log) = (Key::new(), Arc::new(File::create(log).unwrap()));
    // The body is an amount and its voucher, and the answer stands for the receipt.
    let floor = async move |body: Bytes| {
        let (amount, voucher) = body.split_first_chunk().unwrap();
        let amount = u64::from_be_bytes(*amount);
        key.check(amount, voucher);
        (&*log).write_all(&body).and_then(|()| log.sync_data()).unwrap();
        key.sign(amount).to_vec()
    };
    let payer = aioum_core::Address::repeat_byte(2);
    let transaction = aioum_core::B256::repeat_byte(3);
    let kinds = json!([{"x402Version": 2, "scheme": "exact", "network": NETWORK}]);
    let supported = json!({"kinds": kinds, "extensions": [], "signers": {}});
    let valid = json!({"isValid": true, "payer": payer});
    let settled =
        json!({"success": true, "payer": payer, "transaction": transaction, "network": NETWORK});
    let app = Router::new()
        .route("/echo", post(async |text: Json<Text>| text))
        .route("/floor", post(floor))
        .route("/supported", get(async move || Json(supported)))
        .route("/verify", post(async move |_: Bytes| Json(valid)))
        .route("/settle", post(async move |_: Bytes| Json(settled)));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("http://{}", listener.local_addr().unwrap());
    axum::serve(listener.tap_io(|tcp| tcp.set_nodelay(true).unwrap()), app).await.unwrap();
}
