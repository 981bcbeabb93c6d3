//! Whatever parses as a challenge is written back as the same challenge.
#![no_main]

use aioum_core::parse_challenge;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let zero = aioum_core::ETH;
    let almost_whole = format!("AIOUMVoucher asset={zero}, payTo={zero}, {text}");
    for challenge in [text, &almost_whole].into_iter().flat_map(parse_challenge) {
        assert_eq!(parse_challenge(&challenge.to_string()), Ok(challenge));
    }
});
