//! Keystores as wallets write them. Each of `keystores.json` that bears a library's name was
//! written by that library, mostly at a low cost.

use std::{fs, sync::LazyLock};

use aioum_chain::keys::{self, KeyError, Keystore};
use aioum_core::Address;
use alloy_primitives::address;
use serde_json::{Value, json};

const ACCOUNT: Address = address!("0x3d54F4959d884F25484D37103BAadbE6a1F7Cc95");
const FIRST_OF_PHRASE: Address = address!("0x58A57ed9d8d624cBD12e2C467D34787555bB1b25");
const PASSWORD: &str = "correct horse";

static FILES: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("keystores.json")).unwrap());

fn open(content: impl AsRef<[u8]>, password: &str) -> Result<Address, KeyError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    keys::from_keystore(file.path(), password).map(|key| key.address())
}

fn other(name: &str) -> String {
    FILES["others"][name].to_string()
}

/// One that opens, with the value at a JSON pointer replaced.
fn changed(name: &str, pointer: &str, value: Value) -> String {
    let mut file = FILES["opens"][name].clone();
    *file.pointer_mut(pointer).unwrap() = value;
    file.to_string()
}

#[test]
fn every_wallets_keystore_opens_as_its_own_account() {
    for (name, file) in FILES["opens"].as_object().unwrap() {
        assert_eq!(open(file.to_string(), PASSWORD), Ok(ACCOUNT), "{name}");
    }
    assert_eq!(open(other("ethers 5.8 with a phrase"), PASSWORD), Ok(FIRST_OF_PHRASE));
}

#[test]
fn a_keystore_opens_however_it_was_saved() {
    let file = &FILES["opens"]["ethers 5.8"];
    let windows = format!("\u{feff}{file:#}\n").replace('\n', "\r\n");
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(open(utf16, PASSWORD), Ok(ACCOUNT));

    let with = |pointer, value| changed("ethers 5.8", pointer, value);
    for text in [
        windows,
        file.to_string().to_uppercase(),
        json!([file]).to_string(),
        with("/address", json!(ACCOUNT.to_string())),
        with("/address", json!("")),
        with("/address", json!(null)),
        with("/id", json!("no uuid")),
        with("/version", json!("3")),
        with("/crypto/kdfparams/n", json!(16.0)),
        with("/crypto/mac", json!(format!("0x{}", file["crypto"]["mac"].as_str().unwrap()))),
    ] {
        assert_eq!(open(&text, PASSWORD), Ok(ACCOUNT), "{text}");
    }
}

#[test]
fn a_password_works_as_its_wallet_read_it() {
    let plain = FILES["opens"]["ethers 6.17"].to_string();
    for (file, password) in [
        (plain.clone(), "correct horse\r\n"),
        (plain.clone(), "correct horse \n"),
        (plain.clone(), "correct horse\nthe next account's\n"),
        (other("eth-account 0.14 with a space"), "horse \n"),
        (other("eth-account 0.14 empty"), "\n"),
        (other("ethers 6.17 normalised"), "\u{fb01}anc\u{e9} \u{ff15}"),
        (other("eth-account 0.14 composed"), "fiance\u{301}"),
        (other("eth-account 0.14 decomposed"), "fianc\u{e9}"),
    ] {
        assert_eq!(open(file, password), Ok(ACCOUNT), "{password:?}");
    }
    for wrong in ["", "Correct horse", " correct horse"] {
        assert!(matches!(open(&plain, wrong), Err(KeyError::WrongPassword(_))), "{wrong:?}");
    }
}

#[test]
fn a_key_that_is_not_the_named_accounts_is_refused() {
    let another_iv = json!("00".repeat(16));
    for (text, words) in [
        (changed("ethers 5.8", "/address", json!(FIRST_OF_PHRASE)), "not that of its address"),
        (changed("ethers 5.8", "/crypto/cipherparams/iv", another_iv.clone()), "not that of"),
        (changed("ethers 5.8", "/crypto/cipher", json!("aes-128-cbc")), "misnames its cipher"),
        (changed("Trust Wallet Core 4.8", "/crypto/cipherparams/iv", another_iv), "not that of"),
        (other("a seed"), "not one private key"),
    ] {
        let error = open(text, PASSWORD).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn what_no_password_would_open_is_refused_with_the_reason_before_one_is_asked_for() {
    let file = &FILES["opens"]["ethers 5.8"];
    let with = |pointer, value| changed("ethers 5.8", pointer, value);
    let pbkdf2 = |pointer, value| changed("web3.js 4 pbkdf2", pointer, value);
    for (text, words) in [
        (other("Trust Wallet Core 4.8 with a phrase"), "recovery phrase"),
        (changed("in the form of web3swift", "/isHDWallet", json!(true)), "recovery phrase"),
        (other("Trust Wallet Core 4.8 for Solana"), "another chain"),
        (other("eth-keyfile EIP-2335"), "EIP-2335"),
        (json!({"data": "AA==", "iv": "AA==", "salt": "AA=="}).to_string(), "MetaMask"),
        (json!({"encseed": "00"}).to_string(), "presale"),
        (json!([file, file]).to_string(), "a list of 2"),
        (format!("0x{}\n", "17".repeat(32)), "a bare private key"),
        (String::new(), "line 1 is not JSON"),
        (" ".repeat(2 << 20), "larger than 1 MiB"),
        (with("/version", json!(1)), "not a version 3"),
        (with("/address", json!("0x3d54")), "not an Ethereum address"),
        (with("/crypto/cipher", json!("aes-128-gcm")), "\"aes-128-gcm\""),
        (changed("cast", "/crypto/cipher", json!("aes-128-cbc")), "no address to check"),
        (with("/crypto/cipherparams/iv", json!("00")), "`iv`"),
        (with("/crypto/mac", json!("00")), "`mac`"),
        (with("/crypto/kdf", json!("argon2id")), "\"argon2id\""),
        (with("/crypto/kdfparams/dklen", json!(16)), "`dklen`"),
        (with("/crypto/kdfparams/n", json!(17)), "a power of two"),
        (with("/crypto/kdfparams/r", json!(0)), "above zero"),
        (with("/crypto/kdfparams/n", json!(1u64 << 31)), "above the limit"),
        (with("/crypto/kdfparams/p", json!(u64::MAX)), "above the limit"),
        (pbkdf2("/crypto/kdfparams/c", json!(4_000_000_000u32)), "outside the limit"),
        (pbkdf2("/crypto/kdfparams/prf", json!("hmac-md5")), "\"hmac-md5\""),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let error = Keystore::read(file.path()).unwrap_err().to_string();
        assert!(error.contains(words), "{words}: {error}");
    }
}
