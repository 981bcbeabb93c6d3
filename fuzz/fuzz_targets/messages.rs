//! Nothing that a stranger sends makes a reader panic, and what is read is written back unchanged.
#![no_main]

use aioum_core::{
    Domain, ETH, Operation, Payment, SignedReceipt,
    relay::Relayed,
    wire::{Offer, Refused, Reply},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    Offer::read_all(bytes);
    assert!(!Refused::read(402, bytes).message.contains(char::is_control));
    _ = Reply::read(Operation::Call, 200, Some(bytes), bytes);
    if let Ok(receipt) = serde_json::from_slice::<SignedReceipt>(bytes) {
        _ = receipt.signer(&Domain::new(1, ETH));
    }
    if let Ok(payment) = serde_json::from_slice::<Payment>(bytes) {
        let written = serde_json::to_vec(&payment).unwrap();
        assert_eq!(serde_json::from_slice::<Payment>(&written).unwrap(), payment);
    }
    for path in ["/open/eip3009", "/open/permit2", "/topup/eip3009", "/reclaim", "/rate"] {
        if let Some(Ok(relayed)) = Relayed::parse(path, bytes) {
            let written = serde_json::to_vec(&relayed).unwrap();
            assert_eq!(Relayed::parse(path, &written).unwrap().unwrap(), relayed);
        }
    }
});
