//! Signs and recovers a voucher with alloy's default signer.

use alloy_primitives::{Address, B256, U256};
use alloy_signer::SignerSync;
use alloy_signer_local::PrivateKeySigner;
use alloy_sol_types::{SolStruct, eip712_domain, sol};
use bench_timing::time;

sol! {
    struct PaymentVoucher {
        uint256 sessionId;
        uint256 cumulativeAmount;
    }
}

fn main() {
    let signer = PrivateKeySigner::from_bytes(&B256::repeat_byte(7)).unwrap();
    let domain = eip712_domain! {
        name: "AIOUM",
        version: "2",
        chain_id: 31337,
        verifying_contract: Address::repeat_byte(1),
    };
    let digest = |amount: u64| {
        PaymentVoucher { sessionId: U256::MAX, cumulativeAmount: U256::from(amount) }
            .eip712_signing_hash(&domain)
    };
    let sign = |amount| signer.sign_hash_sync(&digest(amount)).unwrap();
    time("sign", sign);
    let signatures: Vec<_> = (0..256).map(sign).collect();
    time("recover", |count| {
        let amount = count % 256;
        let found = signatures[amount as usize].recover_address_from_prehash(&digest(amount));
        assert_eq!(found.unwrap(), signer.address());
    });
}
