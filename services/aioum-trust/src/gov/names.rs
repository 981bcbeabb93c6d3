//! The deployment's contracts, by the names that people give them.

use aioum_core::{Address, Deployments, ETH, abi_of};
use alloy_json_abi::JsonAbi;

/// One contract of a deployment.
#[derive(Clone, Copy)]
pub(super) struct Contract {
    pub name: &'static str,
    /// Another name for it, or that of a built ABI which has its functions.
    alias: &'static str,
    pub address: Address,
}

pub(super) fn contracts(at: &Deployments) -> impl Iterator<Item = Contract> {
    let all = [
        ("AIOUMGovernor", "governor", at.governor),
        ("AIOUMToken", "ZAI", at.aioum_token),
        ("CommitRevealArbitrator", "", at.commit_reveal_arbitrator),
        ("DisputeManager", "", at.dispute_manager),
        ("EndpointRegistry", "", at.endpoint_registry),
        ("IdentityRegistry", "", at.identity_registry),
        ("PaymentManager", "", at.payment_manager),
        ("ReputationRegistry", "", at.reputation_registry),
        ("ServiceRegistry", "", at.service_registry),
        ("StakingManager", "", at.staking_manager),
        ("TimelockController", "timelock", at.timelock),
        ("ValidationQuorumArbitrator", "", at.validation_quorum_arbitrator),
        ("ValidationRegistry", "", at.validation_registry),
        ("USDC", "DevUSDC", at.usdc),
    ];
    let all = all.into_iter().chain(at.usdt.map(|usdt| ("USDT", "DevUSDT", usdt)));
    all.map(|(name, alias, address)| Contract { name, alias, address })
}

impl Contract {
    /// Letter case does not matter.
    pub fn named(at: &Deployments, name: &str) -> Option<Self> {
        let is_it = |known: &str| !known.is_empty() && known.eq_ignore_ascii_case(name.trim());
        contracts(at).find(|contract| is_it(contract.name) || is_it(contract.alias))
    }

    pub fn at(at: &Deployments, address: Address) -> Option<Self> {
        contracts(at).find(|contract| contract.address == address)
    }

    pub fn abi(self) -> JsonAbi {
        let json = abi_of(self.name).or_else(|_| abi_of(self.alias)).expect("each has a built ABI");
        serde_json::from_str(json).expect("the compiler wrote it")
    }
}

pub(crate) fn contract_name(at: &Deployments, address: Address) -> Option<&'static str> {
    Contract::at(at, address).map(|contract| contract.name)
}

/// A contract, or `ETH` where an asset is wanted.
pub(super) fn address_named(at: &Deployments, name: &str) -> Option<Address> {
    let ether = name.eq_ignore_ascii_case("ETH").then_some(ETH);
    ether.or_else(|| Contract::named(at, name).map(|contract| contract.address))
}
