//! Holding hand-written declarations against the built ABIs.

use std::slice;

use aioum_core::abi_of;
use alloy_json_abi::{JsonAbi, Param};

/// Panics unless every function and event that `source` declares is as in the contract of that name.
pub fn assert_declarations_match(source: &str, declared: &[(&str, JsonAbi)]) {
    let interfaces = source.matches(" interface ").count();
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

/// Types, and the names of struct fields, so that two fields of one type cannot swap unseen.
fn shape(params: &[Param]) -> Vec<String> {
    let field = |param: &Param| format!("{} {:?}", param.name, shape(slice::from_ref(param)));
    let fields = |param: &Param| param.components.iter().map(field).collect::<Vec<_>>();
    params.iter().map(|param| format!("{} {:?}", param.ty, fields(param))).collect()
}
