//! What must hold before any money moves. Terms come from the chain, never from the node.

use std::time::Duration;

use aioum_chain::{HelloError, Service, chain_name, fetch::FetchError, verify_node};
use aioum_core::{Address, Hello, ServiceId, Units, wire::Offer};
use backon::Retryable;

use super::Buyer;
use crate::{
    error::{Error, Result, some_of},
    target::{self, Seller, Target},
    tasks::FEW_TRIES,
};

/// A service as the chain lists it, at a node that has proved its key.
#[derive(Clone, Copy)]
pub(super) struct Listing {
    pub service_id: ServiceId,
    pub operator: Address,
    pub price: Units,
    pub hello: Hello,
    pub node_key: Address,
}

impl Buyer {
    /// The one among a 402's offers that this agent can take.
    pub(super) fn choose(&self, offers: &[Offer]) -> Result<Offer> {
        let domain = self.keeper.chain.domain();
        let mut ours = offers.iter().filter(|offer| offer.domain == *domain).peekable();
        match (offers.first(), ours.peek().is_some()) {
            (None, _) => Err(Error::unsupported("it names no way to pay that this agent has")),
            (Some(other), false) if other.domain.chain_id() != domain.chain_id() => {
                let chain = chain_name(other.domain.chain_id());
                let network = self.keeper.chain.network();
                Err(Error::unsupported(format!("it is on {chain}, and this agent on {network}")))
            }
            (Some(other), false) => Err(Error::untrusted(format!(
                "it names PaymentManager {}, and the deployments file names {}",
                other.domain.payment_manager(),
                domain.payment_manager(),
            ))),
            _ => ours
                .clone()
                .find(|offer| offer.asset == self.token)
                .copied()
                .ok_or_else(|| self.other_assets("it", ours.map(|offer| offer.asset))),
        }
    }

    /// The error for a `seller` that takes only these tokens.
    fn other_assets(&self, seller: &str, tokens: impl Iterator<Item = Address>) -> Error {
        let name = |token| match self.keeper.chain.deployments().asset_at(token) {
            Some(asset) => asset.to_string(),
            None => format!("the token {token}"),
        };
        let (taken, asset) = (some_of(tokens.map(name)), self.budget.asset);
        Error::unsupported(format!("{seller} takes {taken}, and the budget is in {asset}"))
    }

    /// The offer of the service that a listing names, whatever else its node would sell.
    pub(super) fn choose_for(&self, seller: Seller, offers: &[Offer]) -> Result<Offer> {
        let mut offers = offers.to_vec();
        offers.retain(|offer| offer.service_id == seller.service_id);
        if offers.is_empty() {
            return Err(Error::untrusted(format!(
                "service {} does not sell it, and another of its node's services does",
                seller.service_id
            )));
        }
        self.choose(&offers)
    }

    /// A service's operator and price. It must belong to `owner` if one is given.
    pub fn terms_of(&self, service: &Service, owner: Option<Address>) -> Result<(Address, Units)> {
        let (name, operator) = (format!("service {}", service.id), service.operator);
        let tokens = service.prices.iter().map(|(token, _)| *token);
        let price = service.price_in(self.token).ok_or_else(|| self.other_assets(&name, tokens))?;
        match owner.filter(|owner| *owner != operator) {
            Some(owner) => {
                Err(Error::untrusted(format!("{name} belongs to {operator}, not to {owner}")))
            }
            None => Ok((operator, price)),
        }
    }

    /// Holds a service, and the `offer` that named it, against the chain and the user's limits.
    pub(super) async fn verify(
        &self,
        target: &Target,
        service_id: ServiceId,
        offer: Option<&Offer>,
    ) -> Result<Listing> {
        let (chain, asset) = (&self.keeper.chain, self.budget.asset);
        let bad = |why: String| Error::untrusted(format!("service {service_id} {why}"));
        let seller = target.seller();
        let service = chain.service(service_id).await?.filter(|service| service.active);
        let service = service.ok_or_else(|| bad("is not listed on chain".into()))?;
        let (operator, price) = self.terms_of(&service, seller.map(|seller| seller.operator))?;
        if let Some(most) = seller.map(|seller| seller.price).filter(|most| price > *most) {
            let [price, max_price] = [price, most].map(|units| asset.amount(units));
            return Err(Error::PriceTooHigh { price, max_price });
        }
        match offer {
            Some(offer) if offer.operator != operator => {
                return Err(bad(format!("belongs to {operator}, not to {}", offer.operator)));
            }
            Some(offer) if offer.price != price => {
                let [listed, asked] = [price, offer.price].map(|units| asset.amount(units));
                return Err(bad(format!("is listed at {listed}, and the node asks {asked}")));
            }
            _ => self.options.permit(operator, price)?,
        }

        let is_active = async { Ok(chain.is_active_node(operator).await?) };
        let (is_active, (hello, node_key)) =
            tokio::try_join!(is_active, self.hello(target, operator))?;
        if !is_active {
            return Err(bad(format!("belongs to {operator}, which has too little stake")));
        }
        Ok(Listing { service_id, operator, price, hello, node_key })
    }

    /// Says so if an operator has no slot for another session.
    pub(super) async fn lack_of_slots(
        &self,
        target: &Target,
        operator: Address,
    ) -> Result<Option<Error>> {
        let chain = &self.keeper.chain;
        let (open, most) =
            tokio::try_join!(chain.open_sessions(operator), chain.max_sessions(operator))?;
        // With no stake at all there is nothing to wait for, and the contract says so.
        if open < most || most == 0 {
            return Ok(None);
        }
        // This tells a full node that somebody is waiting.
        self.hello(target, operator).await?;
        let full = format!("operator {operator} has all the {most} sessions its stake allows");
        Ok(Some(Error::not_served(full)))
    }

    /// The node's proof, and the key that it proves.
    async fn hello(&self, target: &Target, operator: Address) -> Result<(Hello, Address)> {
        let (chain, client, url) =
            (&self.keeper.chain, self.keeper.http_for(target)?, target.url());
        let node_key = chain.node_signer(operator).await?;
        // The call's own timeout is the limit.
        let ask = || verify_node(client, url, chain.domain(), operator, node_key, Duration::MAX);
        let is_passing = |error: &_| matches!(error, HelloError::Fetch(FetchError::Unreachable(_)));
        match ask.retry(FEW_TRIES).when(is_passing).await {
            Ok(hello) => Ok((hello, node_key)),
            Err(HelloError::Fetch(FetchError::Unreachable(reason))) => {
                Err(Error::Unreachable { url: target::shown(url), reason })
            }
            Err(error) => Err(Error::untrusted(error)),
        }
    }
}
