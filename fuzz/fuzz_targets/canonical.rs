//! The canonical form does not depend on spacing, and is its own canonical form.
#![no_main]

use aioum_core::wire::{JsonError, canonical_json};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(canonical) = canonical_json(text) else { return };
    let respaced = format!("{:#}", serde_json::from_str::<Value>(text).unwrap());
    assert_eq!(canonical_json(&respaced).unwrap(), canonical);
    match canonical_json(str::from_utf8(&canonical).unwrap()) {
        Ok(again) => assert_eq!(again, canonical),
        // RFC 8785 writes 1e20 out in digits.
        Err(error) => assert!(matches!(error, JsonError::InexactInteger(_))),
    }
});
