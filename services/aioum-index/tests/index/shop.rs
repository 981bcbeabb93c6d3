//! A stand-in for a node: it proves a key and gives whatever catalogue it is told to.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use aioum_core::{Address, B256, Domain, Hello, LocalSigner};
use axum::{
    Json, Router,
    extract::Query,
    routing::{get, post},
};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Shop {
    key: Arc<Mutex<LocalSigner>>,
    services: Arc<Mutex<String>>,
    /// The pages of `tools/list`.
    pages: Arc<Mutex<Vec<Value>>>,
}

pub fn tool(name: &str, description: &str) -> Value {
    let schema =
        json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
    json!({"name": name, "description": description, "inputSchema": schema})
}

impl Shop {
    pub fn new(key: LocalSigner) -> Self {
        Self {
            key: Arc::new(key.into()),
            services: Arc::new(Mutex::new("[]".into())),
            pages: Arc::default(),
        }
    }

    pub fn set_key(&self, key: LocalSigner) {
        *self.key.lock().unwrap() = key;
    }

    pub fn set_services(&self, services: impl ToString) {
        *self.services.lock().unwrap() = services.to_string();
    }

    pub fn set_pages(&self, pages: Vec<Value>) {
        *self.pages.lock().unwrap() = pages;
    }

    pub fn routes(&self, domain: Domain, operator: Address) -> Router {
        let Self { key, services, pages } = self.clone();
        let hello = async move |Query(query): Query<HashMap<String, B256>>| {
            Json(Hello::sign(&key.lock().unwrap(), &domain, operator, query["nonce"]))
        };
        let list = async move |Json(request): Json<Value>| {
            let page =
                request["params"]["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
            let pages = pages.lock().unwrap();
            let next = (page + 1 < pages.len()).then(|| (page + 1).to_string());
            Json(
                json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": pages[page], "nextCursor": next}}),
            )
        };
        Router::new()
            .route("/hello", get(hello))
            .route("/services", get(async move || services.lock().unwrap().clone()))
            .route("/mcp", post(list))
    }
}
