//! How a reserved deposit reaches the chain.

use aioum_chain::{At, Call, now, unblock};
use aioum_core::{
    Bytes, ETH, PERMIT2, Signature, SignerError, SigningRequest, Units,
    funding::{Authorization, Deposit, Pull, TokenDomain},
    relay::{RelayFee, Relayed},
};

use super::Buyer;
use crate::{
    error::{Error, Result},
    keeping::Session,
    store::{Record, lock_file},
};

/// How long an authorisation is good for. One that is never used holds its budget this long.
const AUTHORIZED_SECONDS: u64 = 600;
/// EIP-7702 starts the code of a key's account that delegates with this.
const DELEGATION_MARK: [u8; 3] = [0xef, 0x01, 0x00];

impl Buyer {
    /// Gives the session once the chain shows the deposit. The contract takes it once at most,
    /// however many ways it is sent.
    pub(super) async fn deposit(
        &self,
        session: &Session,
        record: &mut Record,
        deposit: Deposit,
        relay_fee: Option<RelayFee>,
    ) -> Result<aioum_core::Session> {
        let (keeper, chain) = (&self.keeper, &self.keeper.chain);
        let opens = matches!(deposit, Deposit::Open(_));
        let before = if opens { 0 } else { record.deposited };
        let done = |seen: &aioum_core::Session| seen.deposited > before;
        let fee = relay_fee.map_or(0, |fee| fee.amount);
        if let Some(pull) = self.pull(deposit.units() + fee).await? {
            self.check_gas(chain.network().facilitator_url().is_none()).await?;
            let expires = chain.head().await?.timestamp.max(now()) + AUTHORIZED_SECONDS;
            let (domain, asset) = (*chain.domain(), self.budget.asset);
            let authorization = Authorization { domain, asset, deposit, relay_fee, pull, expires };
            let relayed = authorization.signed(&self.sign(authorization.request()).await?);
            let delegates = chain.code(self.client).await?.starts_with(&DELEGATION_MARK);
            if !delegates || self.would_succeed(&relayed).await? {
                self.check_open()?;
                if opens {
                    keeper.change(session, record, |r| r.authorized_until = expires).await?;
                }
                let seen = keeper.relay(session.id, &relayed, done).await?;
                if fee > 0 && keeper.has_sent(&relayed).await {
                    keeper.change(session, record, |record| record.fee_pending = 0).await?;
                }
                return Ok(seen);
            }
        }
        self.check_open()?;
        if opens {
            keeper.change(session, record, |record| record.sent_directly = true).await?;
        }
        let key = if opens { record.open_key() } else { format!("top up {} {before}", record.id) };
        let seen = keeper.watch(session.id, &done, self.send_directly(&key, &deposit)).await?;
        keeper.change(session, record, |record| record.fee_pending = 0).await?;
        Ok(seen)
    }

    /// What the facilitator asks for a deposit of at least `least`, if it would carry one.
    pub(super) async fn relay_fee(&self, least: Units) -> Result<Option<RelayFee>> {
        if self.pull(least).await?.is_none() {
            return Ok(None);
        }
        // Should it be down, the deposit finds that out, and takes the other way.
        let Some(health) = self.keeper.facilitator_health().await else { return Ok(None) };
        match health.relay_fee() {
            Ok(fee) => Ok(fee),
            Err(error) if self.keeper.chain.balance(ETH, self.client).await? == 0 => {
                Err(Error::DepositFailed { reason: error.to_string() })
            }
            Err(error) => {
                tracing::warn!(%error, "the agent pays for its own gas");
                Ok(None)
            }
        }
    }

    /// `None` if the client has to send the deposit itself.
    async fn pull(&self, units: Units) -> Result<Option<Pull>> {
        if self.token == ETH {
            return Ok(None);
        }
        if let Some(domain) = self.token_domain().await? {
            return Ok(Some(Pull::Eip3009(domain.clone())));
        }
        // Permit2 is used where the user has approved it. No allowance is ever left standing for it.
        let allowance = self.keeper.chain.allowance(self.token, self.client, PERMIT2).await?;
        Ok((allowance >= units).then_some(Pull::Permit2))
    }

    pub(super) async fn token_domain(&self) -> Result<Option<&TokenDomain>> {
        let read = || self.keeper.chain.eip3009_domain(self.token);
        Ok(self.token_domain.get_or_try_init(read).await?.as_ref())
    }

    /// A wallet may wait for a person.
    pub(super) async fn sign(&self, request: SigningRequest) -> Result<Bytes> {
        let (signer, client, digest) = (self.signer.clone(), self.client, request.digest);
        let signed = self.closed.run_until_cancelled(unblock(move || signer.sign(&request))).await;
        let signature = signed.ok_or(Error::Closed)??;
        let key =
            Signature::from_slice(&signature).and_then(|signature| signature.recover(&digest));
        match key.map(|key| key.address()) {
            Ok(key) if key == client => {}
            _ if !self.keeper.chain.code(client).await?.is_empty() => {}
            other => {
                let fault = other.map_or_else(|e| e.to_string(), |key| format!("{key} signed"));
                let hint = "is no contract, so a smart account there is not deployed yet";
                return Err(SignerError(format!("{fault}, and {client} {hint}")).into());
            }
        }
        Ok(signature)
    }

    /// Tokens ask an EIP-7702 account's delegate about its signatures, and not every delegate
    /// answers. Such an account still has its key, and so can send the deposit itself.
    async fn would_succeed(&self, relayed: &Relayed) -> Result<bool> {
        let chain = &self.keeper.chain;

        match chain.simulate(None, &chain.relayed_call(relayed).await?.1, At::Latest).await {
            Err(aioum_chain::Error::Reverted(_)) => Ok(false),
            outcome => Ok(outcome.map(|_| true)?),
        }
    }

    /// Finds a payer without gas before it signs what nobody could send.
    async fn check_gas(&self, needed: bool) -> Result<()> {
        if needed && self.keeper.chain.balance(ETH, self.client).await? == 0 {
            let reason = format!("{} has no ETH for gas, and there is no facilitator", self.client);
            return Err(Error::DepositFailed { reason });
        }
        Ok(())
    }

    async fn send_directly(&self, key: &str, deposit: &Deposit) -> Result<()> {
        let (chain, sender) = (&self.keeper.chain, self.keeper.sender().await?);
        let call = chain.deposit_call(deposit);
        // An approval replaces the one before it, so each is used before the next is made.
        let mut _approving = None;
        if self.token != ETH && sender.find(key).await?.is_none() {
            _approving = Some(lock_file(&self.keeper.records.folder().join("approving")).await?);
            let allowance = chain.allowance(self.token, self.client, call.to).await?;
            if allowance < deposit.units() {
                // Tether refuses to change an allowance that is not zero.
                let reset = (allowance > 0).then_some(0);
                for amount in reset.into_iter().chain([deposit.units()]) {
                    sender.send(Call::approve(self.token, call.to, amount)).await?;
                }
            }
        }
        Ok(sender.send_once(key, call).await.map(drop)?)
    }
}
