//! What the routes share for x402's `exact` scheme.

use aioum_core::{
    Address, B256, ServiceId,
    exact::Invalid,
    wire::{
        Reason, Refused, header,
        x402::{AnyPayload, Requirements, SettleResponse},
    },
};
use axum::{
    http::{HeaderMap, HeaderName},
    response::Response,
};

use super::{
    App,
    detach::Detached,
    reply::{self, Asked},
};
use crate::exact::{Order, Sold, Unsold, Work};

/// Each version's header for a payment, with its header for the settlement.
const HEADERS: [(&str, &str); 2] = [
    (header::PAYMENT_SIGNATURE, header::PAYMENT_RESPONSE),
    (header::X_PAYMENT, header::X_PAYMENT_RESPONSE),
];

/// How a payment came, and so where its settlement is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Channel {
    Header(&'static str),
    /// MCP's `_meta`.
    Meta,
}

pub(super) fn payment_in(headers: &HeaderMap) -> Result<Option<(AnyPayload, Channel)>, Refused> {
    let found = HEADERS.iter().find_map(|(name, answer)| Some((headers.get(*name)?, *answer)));
    let Some((value, answer)) = found else { return Ok(None) };
    let malformed =
        |error: header::HeaderError| Refused::new(Reason::InvalidParams, error.to_string());
    Ok(Some((header::decode(value.as_bytes()).map_err(malformed)?, Channel::Header(answer))))
}

impl Channel {
    pub fn report(self, mut response: Response, settlement: Option<&SettleResponse>) -> Response {
        if let (Self::Header(name), Some(settlement)) = (self, settlement) {
            reply::set(&mut response, HeaderName::from_static(name), header::encode(settlement));
        }
        response
    }
}

impl App {
    /// There are none where the payment could be read, and so spent, on its way.
    pub(super) fn exact_offers(&self, asked: Asked<'_>) -> Vec<Requirements> {
        let Some(cashier) = self.cashier.as_ref().filter(|_| asked.private) else {
            return Vec::new();
        };
        let offers = asked.terms.offers.iter().filter_map(|offer| cashier.offer(offer));
        offers.map(|offer| offer.requirements()).collect()
    }

    /// A sale goes on to its end if the buyer hangs up, so that a repeat finds its answer.
    pub(super) async fn sell_exact<T, F>(
        &self,
        asked: Asked<'_>,
        payment: AnyPayload,
        request_hash: B256,
        run: impl FnOnce(ServiceId, Address) -> F + Send + 'static,
    ) -> Result<Sold<T>, Unsold>
    where
        T: Send + 'static,
        F: Future<Output = Work<T>> + Send + 'static,
    {
        self.check_health().map_err(Refused::from)?;
        let cashier = self.cashier.clone().ok_or(Invalid::Scheme)?;
        if !asked.private {
            let words = "anyone who sees an x402 payment can spend it, so this node takes one only over TLS";
            return Err(Refused::new(Reason::Forbidden, words).into());
        }
        let order = Order { payment, request_hash, offers: asked.terms.offers.clone() };
        Detached::new(cashier.sell(order, run), &self.halt).await
    }
}
