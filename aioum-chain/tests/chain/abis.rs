//! The declarations in `contracts`, and revert data, against the built ABIs.

use aioum_chain::{Revert, SolError, contracts::*};
use aioum_core::{U256, abi_of};
use alloy_json_abi::{JsonAbi, Param};

/// Types, and the names of struct fields, so that two fields of one type cannot swap unseen.
fn shape(params: &[Param]) -> Vec<String> {
    let field = |param: &Param| format!("{} {:?}", param.name, shape(std::slice::from_ref(param)));
    let fields = |param: &Param| param.components.iter().map(field).collect::<Vec<_>>();
    params.iter().map(|param| format!("{} {:?}", param.ty, fields(param))).collect()
}

#[test]
fn every_declaration_is_in_the_built_abi() {
    let declared = [
        ("PaymentManager", PaymentManager::abi::contract()),
        ("ServiceRegistry", ServiceRegistry::abi::contract()),
        ("EndpointRegistry", EndpointRegistry::abi::contract()),
        ("IdentityRegistry", IdentityRegistry::abi::contract()),
        ("ReputationRegistry", ReputationRegistry::abi::contract()),
        ("StakingManager", StakingManager::abi::contract()),
        ("DisputeManager", DisputeManager::abi::contract()),
        ("DevUSDC", Token::abi::contract()),
    ];
    let interfaces = include_str!("../../src/contracts.rs").matches(" interface ").count();
    assert_eq!(declared.len(), interfaces, "an interface is missing from this test");
    for (name, ours) in declared {
        let built: JsonAbi = serde_json::from_str(abi_of(name).unwrap()).unwrap();
        for function in ours.functions() {
            let label = format!("{name}.{}", function.signature());
            let real = built.functions().find(|real| real.selector() == function.selector());
            let real = real.unwrap_or_else(|| panic!("there is no {label}"));
            assert_eq!(shape(&function.inputs), shape(&real.inputs), "{label}");
            assert_eq!(shape(&function.outputs), shape(&real.outputs), "{label}");
        }
        for event in ours.events() {
            let signature = event.full_signature();
            assert!(built.events().any(|real| real.full_signature() == signature), "{signature}");
        }
    }
}

#[test]
fn foreign_and_broken_revert_data_is_shown_safely() {
    let shown = |data: &[u8]| Revert::decode(data).to_string();
    let reason = alloy_sol_types::Revert::from("line\nbreak").abi_encode();
    assert_eq!(shown(&reason), r#"Error(reason: "line\nbreak")"#);
    let panic = alloy_sol_types::Panic { code: U256::from(17) }.abi_encode();
    assert_eq!(shown(&panic), "Panic(code: 17)");
    assert_eq!(shown(&[]), "it gave no reason");
    assert_eq!(shown(&[1, 2, 3, 4, 5]), "unknown error 0x0102030405");
    assert_eq!(Revert::decode(&reason[..40]).name(), None);
    assert!(shown(&vec![7; 1 << 20]).len() < 2100);
}
