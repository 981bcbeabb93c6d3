//! Asking without a payment, to learn what is wanted.

use aioum_chain::{Url, http};
use aioum_core::Outcome;
use backon::Retryable;
use bytes::Bytes;
use reqwest::Client;
use tokio::time::timeout_at;

use super::{
    Buyer, Deadline,
    order::{Bought, Goods, Order},
    x402::Demand,
};
use crate::{
    Response,
    error::{Error, Result},
    lock,
    mcp::{self, McpServer},
    request::Request,
    response::{Head, Source},
    result::{Answer, Bill, Body},
    tasks::FEW_TRIES,
    transport::{self, Received, SMALL_REPLY},
};

pub(super) enum Quote {
    /// No payment was asked for.
    Free(Bought),
    Demand(Demand, Box<Unpaid>),
}

/// A request that met a demand, to be sent again with an x402 payment.
pub(super) enum Unpaid {
    Http(Request),
    /// `by_http` if it was the MCP server's HTTP layer that asked.
    Tool {
        server: McpServer,
        tool: String,
        arguments: String,
        by_http: bool,
    },
}

impl Unpaid {
    pub fn url(&self) -> &Url {
        match self {
            Self::Http(request) => &request.url,
            Self::Tool { server, .. } => &server.url,
        }
    }
}

impl Buyer {
    pub(super) async fn quote(&self, order: &Order<'_>, deadline: Deadline) -> Result<Quote> {
        let ask = async {
            match &order.goods {
                Goods::Tool { arguments, .. } => self.quote_tool(order, arguments).await,
                Goods::Http(request) => self.quote_http(order, request, deadline).await,
            }
        };
        let asked = timeout_at(deadline.end, ask).await;
        asked.unwrap_or_else(|_| Err(transport::silent(order.target.url())))
    }

    async fn quote_tool(&self, order: &Order<'_>, arguments: &str) -> Result<Quote> {
        let (target, tool, limit) = (&order.target, &order.name, self.options.max_response_bytes);
        let known = lock(&self.lanes).get(target).and_then(|lanes| lanes.server.clone());
        let mut server = known.unwrap_or_else(|| McpServer::bare(target));
        let client = self.keeper.http_for(target)?;
        let mut reply = self.ask_tool(client, &server, tool, arguments).await?;
        if server.needs_handshake(&reply) {
            server = McpServer::connect(client, target).await?;
            self.with_lanes(target, |lanes| lanes.server = Some(server.clone()));
            reply = self.ask_tool(client, &server, tool, arguments).await?;
        }
        let (by_http, result) = (reply.status == 402, reply.tool_result());
        let demand = match by_http {
            true => Some(Demand::in_402(&reply.headers, reply.bytes())),
            false => result.as_ref().and_then(Demand::in_result),
        };
        let price = self.options.amount(0);
        match (demand, result) {
            (Some(demand), _) => {
                let (tool, arguments) = (tool.clone(), arguments.to_owned());
                Ok(Quote::Demand(demand, Unpaid::Tool { server, tool, arguments, by_http }.into()))
            }
            (None, Some(result)) if result.json.len() <= limit => {
                let outcome = if result.is_error { Outcome::Failed } else { Outcome::Ok };
                let (bill, body) = (Bill::new(outcome, price).into(), Body::Whole(result.json));
                Ok(Quote::Free(Bought::Answer(Answer { bill, body })))
            }
            (None, None) if reply.is_unknown_tool() => Err(server.lacks(client, tool).await),
            (None, None) if reply.body.is_some() => Err(reply.complaint()),
            (None, _) => Err(Error::ResponseTooLarge { limit, price }),
        }
    }

    async fn ask_tool(
        &self,
        client: &Client,
        server: &McpServer,
        tool: &str,
        arguments: &str,
    ) -> Result<Received> {
        let limit = self.options.max_response_bytes.max(SMALL_REPLY);
        let ask = || mcp::receive(server.call(client, tool, arguments, None), limit);
        // What asks for no payment would run again if a request that arrived were repeated.
        let reply = ask.retry(FEW_TRIES).when(reqwest::Error::is_connect).await;
        reply.map_err(|error| transport::unreachable(&server.url, error))
    }

    async fn quote_http(
        &self,
        order: &Order<'_>,
        request: &Request,
        deadline: Deadline,
    ) -> Result<Quote> {
        let unreachable = |error| transport::unreachable(&request.url, error);
        let client = self.keeper.http_for(&order.target)?;
        let ask = || request.build(client).send();
        let reply =
            ask.retry(FEW_TRIES).when(reqwest::Error::is_connect).await.map_err(unreachable)?;
        let head = Head::new(reply.status().as_u16(), reply.headers());
        let source = if head.status == 402 {
            let headers = reply.headers().clone();
            let body = http::read_body(reply, SMALL_REPLY).await.map_err(unreachable)?;
            let demand = Demand::in_402(&headers, body.as_deref().unwrap_or_default());
            if demand.has_offers() {
                return Ok(Quote::Demand(demand, Unpaid::Http(request.clone()).into()));
            }
            // An API may say "out of credit" with this status, and that is for the caller to read.
            let (limit, price) = (SMALL_REPLY, self.options.amount(0));
            let too_long = Source::Failed(Error::ResponseTooLarge { limit, price });
            body.map_or(too_long, |body| Source::Whole(Bytes::from(body)))
        } else {
            Source::Direct(reply.into(), deadline.whole)
        };
        let bill = Bill::new(Outcome::Ok, self.options.amount(0));
        Ok(Quote::Free(Bought::Response(Response::new(head, bill, source).into())))
    }
}
