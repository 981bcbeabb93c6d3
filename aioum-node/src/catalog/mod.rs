//! What a node sells, and under which listings.

mod service;
mod tool;

use std::{collections::HashMap, sync::Arc};

use aioum_core::{Address, Deployments, ServiceId, wire::Offer};
use serde_json::{Value, json};

pub use self::{
    service::Service,
    tool::{Tool, ToolError, ToolResult},
};
use crate::register::{Registered, descriptor_uri};

#[derive(Debug)]
pub(crate) struct Catalog {
    /// The answer to `GET /services`.
    pub services: Vec<Value>,
    /// Each service's descriptor, in the same order.
    pub descriptors: Vec<Value>,
    /// The `tools` of `tools/list`.
    pub definitions: Vec<Value>,
    tools: HashMap<String, Ware<Arc<Tool>>>,
}

/// One thing that buyers ask for by name. Several listings may each have their own.
#[derive(Debug)]
pub(crate) struct Ware<T> {
    pub terms: Terms,
    sources: Vec<(ServiceId, T)>,
}

/// How a ware can be paid for.
#[derive(Debug, Default)]
pub(crate) struct Terms {
    pub description: String,
    pub has_output_schema: bool,
    pub offers: Vec<Offer>,
    pub sold_under: Vec<(ServiceId, Address)>,
}

impl Catalog {
    pub fn new(services: &[Service], registered: &Registered, deployments: &Deployments) -> Self {
        let (entries, descriptors, definitions, tools) = Default::default();
        let mut catalog = Self { services: entries, descriptors, definitions, tools };
        let (domain, operator) = (deployments.domain(), registered.operator);
        for (service, &service_id) in services.iter().zip(&registered.service_ids) {
            let offer = |(asset, price)| Offer { domain, service_id, operator, asset, price };
            let offers: Vec<_> = service.prices_on(deployments).into_iter().map(offer).collect();
            catalog.describe(service, &offers, &registered.url);
            for tool in &service.tools {
                let ware = catalog.tools.entry(tool.name().to_owned()).or_insert_with(|| {
                    catalog.definitions.push(tool.definition.clone().into());
                    let description = tool.definition.get("description").and_then(Value::as_str);
                    Ware::new(description.unwrap_or(&service.description))
                });
                ware.terms.has_output_schema |= tool.definition.contains_key("outputSchema");
                ware.add(&offers, Arc::new(tool.clone()));
            }
        }
        catalog
    }

    pub fn tool(&self, name: &str) -> Option<&Ware<Arc<Tool>>> {
        self.tools.get(name)
    }

    fn describe(&mut self, service: &Service, offers: &[Offer], url: &str) {
        let prices = offers.iter().zip(&service.prices).map(|(offer, price)| {
            let (asset, amount) = (offer.asset.to_string(), offer.price.to_string());
            json!({"asset": asset, "symbol": price.asset, "amount": amount})
        });
        let first = offers[0];
        let mut entry = json!({
            "serviceId": first.service_id.to_string(),
            "category": service.category,
            "description": service.description,
            "descriptorURI": descriptor_uri(url, self.services.len()),
            "pricePerCall": first.price.to_string(),
            "acceptedAssets": offers.iter().map(|o| o.asset.to_string()).collect::<Vec<_>>(),
            "prices": prices.collect::<Vec<_>>(),
            "tools": service.tools.iter().map(Tool::name).collect::<Vec<_>>(),
        });
        self.services.push(entry.clone());
        entry["version"] = json!(1);
        entry["operator"] = json!(first.operator.to_string());
        entry["network"] = json!(first.domain.network());
        entry["endpoint"] = json!(url);
        entry["tools"] = service.tools.iter().map(|tool| json!(tool.definition)).collect();
        self.descriptors.push(entry);
    }
}

impl<T> Ware<T> {
    fn new(description: &str) -> Self {
        let terms = Terms { description: description.to_owned(), ..Terms::default() };
        Self { terms, sources: Vec::new() }
    }

    fn add(&mut self, offers: &[Offer], source: T) {
        self.terms.offers.extend(offers);
        self.terms.sold_under.extend(offers.iter().map(|offer| (offer.service_id, offer.asset)));
        self.sources.push((offers[0].service_id, source));
    }

    /// What serves those who paid under one of its offers.
    pub fn source(&self, service: ServiceId) -> &T {
        let source = self.sources.iter().find(|(id, _)| *id == service);
        &source.expect("a ware is paid for under its own offers").1
    }
}
