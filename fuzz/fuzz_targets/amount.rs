//! Whatever parses as an amount prints as the same amount.
#![no_main]

use aioum_core::parse_amount;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(amount) = parse_amount(text) {
        assert_eq!(parse_amount(&amount.to_string()), Ok(amount));
    }
});
