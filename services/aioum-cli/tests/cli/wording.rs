//! The roles' declarations of the contracts, the sentences for their errors, and the form of evidence URIs.

use aioum_chain::{EvidenceError, EvidenceUri, Revert};
use aioum_core::abi_of;
use aioum_devnet::testing::assert_declarations_match;
use aioum_trust::{contracts, explain};
use alloy_json_abi::JsonAbi;

/// Met only by other contracts, by broken tokens, or by calls that no command makes.
const UNWORDED: [&str; 15] = [
    "AlreadySeated",
    "CheckpointUnorderedInsertion",
    "EmptyCommitment",
    "FailedCall",
    "InsufficientBalance",
    "InsufficientGas",
    "NotArbitrator",
    "NotDisputeManager",
    "OwnableInvalidOwner",
    "ReentrancyGuardReentrantCall",
    "RewardRefused",
    "SafeCastOverflowedUintDowncast",
    "SafeERC20FailedOperation",
    "TimeNotPassed",
    "WrongValue",
];

#[test]
fn every_declaration_of_the_roles_is_in_the_built_abi() {
    let declared = [
        ("StakingManager", contracts::StakingManager::abi::contract()),
        ("ServiceRegistry", contracts::ServiceRegistry::abi::contract()),
        ("PaymentManager", contracts::PaymentManager::abi::contract()),
        ("DisputeManager", contracts::DisputeManager::abi::contract()),
        ("CommitRevealArbitrator", contracts::CommitRevealArbitrator::abi::contract()),
        ("ValidationQuorumArbitrator", contracts::ValidationQuorumArbitrator::abi::contract()),
        ("ValidationRegistry", contracts::ValidationRegistry::abi::contract()),
        ("AIOUMToken", contracts::AIOUMToken::abi::contract()),
        ("AIOUMGovernor", contracts::AIOUMGovernor::abi::contract()),
        ("TimelockController", contracts::TimelockController::abi::contract()),
    ];
    assert_declarations_match(include_str!("../../../aioum-trust/src/contracts.rs"), &declared);
}

#[test]
fn every_error_that_a_role_can_meet_has_a_sentence_with_real_fields() {
    let roles = ["StakingManager", "ServiceRegistry", "DisputeManager", "CommitRevealArbitrator"];
    for contract in roles.into_iter().chain(["ValidationQuorumArbitrator", "ValidationRegistry"]) {
        let abi: JsonAbi = serde_json::from_str(abi_of(contract).unwrap()).unwrap();
        for error in abi.errors().filter(|error| !UNWORDED.contains(&error.name.as_str())) {
            let revert = Revert::decode(&[error.selector().as_slice(), &[0; 256]].concat());
            assert!(explain(&revert).is_some(), "{contract}.{}", error.name);
        }
    }
}

#[test]
fn an_evidence_uri_names_its_content_and_fits_on_chain() {
    let hash = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let hosted = EvidenceUri::new(Some(" ipfs://bafy/e.json "), b"abc").unwrap();
    assert_eq!(hosted.to_string(), format!("ipfs://bafy/e.json#sha256={hash}"));
    assert_eq!(hosted.to_string().parse(), Ok(hosted.clone()));
    assert!(hosted.names(b"abc") && !hosted.names(b"abd"));

    let longest =
        (1..).map_while(|length| EvidenceUri::new(None, &vec![0xff; length]).ok()).last().unwrap();
    assert!((2045..=2048).contains(&longest.to_string().len()));
    let swapped: EvidenceUri = format!("data:;base64,YWJk#sha256={hash}").parse().unwrap();
    assert_eq!(swapped.inline_content(), None);

    for private in
        ["evidence.json", "file:///e.json", r"C:\e.json", "https://me:secret@example.org/"]
    {
        assert_eq!(EvidenceUri::new(Some(private), b"abc"), Err(EvidenceError::Location));
    }
    assert_eq!("https://example.org/".parse::<EvidenceUri>(), Err(EvidenceError::NoHash));
    assert_eq!(EvidenceUri::new(None, b""), Err(EvidenceError::Empty));
}
