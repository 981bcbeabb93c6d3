//! The contracts' ABIs, for programs that call them with a library of their own.

macro_rules! abis {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../abi/", $name, ".json")))),*]
    };
}

/// Each contract's name, and its ABI as JSON.
pub static ABIS: &[(&str, &str)] = abis![
    "AIOUMGovernor",
    "AIOUMToken",
    "CommitRevealArbitrator",
    "DevUSDC",
    "DevUSDT",
    "DisputeManager",
    "EndpointRegistry",
    "IdentityRegistry",
    "PaymentManager",
    "ReputationRegistry",
    "ServiceRegistry",
    "StakingManager",
    "TimelockController",
    "ValidationQuorumArbitrator",
    "ValidationRegistry",
];

/// No contract has that name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no contract named {0:?}; there are {names}", names = names())]
pub struct UnknownContract(pub String);

/// A contract's ABI as JSON. Letter case does not matter.
pub fn abi_of(name: &str) -> Result<&'static str, UnknownContract> {
    let found = ABIS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
    found.map(|(_, abi)| *abi).ok_or_else(|| UnknownContract(name.to_owned()))
}

fn names() -> String {
    ABIS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
}
