//! Payers that are not plain keys.

use aioum_chain::{Call, contracts::Token, keys};
use aioum_core::{Address, U256, Units};
use aioum_io::random;
use serde_json::json;

use super::TestNet;

impl TestNet {
    /// A new contract account whose ERC-1271 check accepts `owner`'s signatures.
    pub async fn smart_account(&self, owner: Address) -> Address {
        let code = [
            "0x600435600052",                  // memory[0x00] = hash
            "60a43560001a602052",              // memory[0x20] = v
            "606435604052608435606052",        // memory[0x40] = r, memory[0x60] = s
            "602060806080600060015afa",        // memory[0x80] = ecrecover(memory[0x00..0x80])
            &format!("5060805173{owner:x}14"), // is that the owner?
            "631626ba7e0260e01b600052",        // memory[0x00] = the magic value if so, or else zero
            "60206000f3",                      // return it
        ];
        let account = Address::from(random::<20>());
        self.command("anvil_setCode", json!([account, code.concat()])).await.unwrap();
        account
    }

    /// Has a key's account run `delegate`'s code, as an EIP-7702 authorisation would.
    pub async fn delegate(&self, account: Address, delegate: Address) {
        let designator = format!("0xef0100{delegate:x}");
        self.command("anvil_setCode", json!([account, designator])).await.unwrap();
    }

    /// Gives an account tokens from the deployer's.
    pub async fn fund(&self, token: Address, to: Address, amount: Units) {
        let transfer = Token::transferCall { to, value: U256::from(amount) };
        self.send(keys::DEPLOYER, Call::new(token, &transfer)).await;
    }
}
