//! What an operator wants to list.

use aioum_core::{Address, Amount, Deployments, Units};

use super::Tool;
use crate::Error;

const MAX_CATEGORY_BYTES: usize = 128;

/// One listing: things to call, all at one price in each asset.
#[derive(Clone, Debug)]
pub struct Service {
    pub(crate) category: String,
    pub(crate) description: String,
    pub(crate) prices: Vec<Amount>,
    pub(crate) tools: Vec<Tool>,
}

impl Service {
    /// A service of a category such as `mcp:weather`, by which buyers look for it. A node finds
    /// its listing again by the category, so changing that makes a new listing.
    pub fn new(category: impl Into<String>) -> Self {
        let (description, prices, tools) = Default::default();
        Self { category: category.into(), description, prices, tools }
    }

    /// Says what it is, for people and models.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// Accepts an asset, at this price a call.
    pub fn price(mut self, price: Amount) -> Self {
        self.prices.push(price);
        self
    }

    /// Adds a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Adds several tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Each price with its asset's address.
    pub(crate) fn prices_on(&self, deployments: &Deployments) -> Vec<(Address, Units)> {
        let on_chain = |price: &Amount| Some((deployments.address_of(price.asset)?, price.units));
        self.prices.iter().filter_map(on_chain).collect()
    }

    /// Finds a mistake before anything is sent to the chain.
    pub(crate) fn check_all(services: &[Self], deployments: &Deployments) -> Result<(), Error> {
        for (index, service) in services.iter().enumerate() {
            if let Some(fault) = service.fault(&services[..index], deployments) {
                return Err(Error::BadService { category: service.category.clone(), fault });
            }
        }
        if services.is_empty() { Err(Error::NothingToSell) } else { Ok(()) }
    }

    fn fault(&self, earlier: &[Self], deployments: &Deployments) -> Option<String> {
        if !(1..=MAX_CATEGORY_BYTES).contains(&self.category.len()) {
            return Some(format!("needs a category of 1 to {MAX_CATEGORY_BYTES} bytes"));
        } else if self.prices.is_empty() {
            return Some("has no price".into());
        } else if self.tools.is_empty() {
            return Some("has nothing to call".into());
        }
        let namesakes = earlier.iter().filter(|other| other.category == self.category);
        let mut priced: Vec<_> =
            namesakes.flat_map(|other| &other.prices).map(|p| p.asset).collect();
        for &Amount { asset, units } in &self.prices {
            if units == 0 {
                return Some(format!("costs 0 {asset}, and a price is above zero"));
            } else if deployments.address_of(asset).is_none() {
                return Some(format!("is priced in {asset}, which this network does not have"));
            } else if priced.contains(&asset) {
                return Some(format!("has two prices in {asset}"));
            }
            priced.push(asset);
        }
        let mut names: Vec<_> = self.tools.iter().map(Tool::name).collect();
        names.sort_unstable();
        let twice = names.windows(2).find(|pair| pair[0] == pair[1]);
        twice.map(|pair| format!("has two tools named {:?}", pair[0]))
    }
}
