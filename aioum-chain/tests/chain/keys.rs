use std::{fs, path::Path, process::Command};

use aioum_chain::keys::{self, KeyError};
use aioum_core::{B256, DEVNET_CHAIN_ID};
use aioum_devnet::{testing::key, testnet};

#[tokio::test]
async fn the_devnet_keys_are_anvils_and_are_refused_elsewhere() {
    let net = testnet!();
    let accounts: Vec<aioum_core::Address> =
        net.chain().rpc().request("eth_accounts", ()).await.unwrap();
    assert_eq!(accounts, (0..22).map(|index| key(index).address()).collect::<Vec<_>>());
    assert_eq!(keys::devnet(22).unwrap_err(), KeyError::NoSuchAccount(22));
    for address in accounts {
        assert_eq!(keys::check_for_chain(address, DEVNET_CHAIN_ID), Ok(()));
        let refusal = KeyError::PublicKey { address, chain_id: 8453 };
        assert_eq!(keys::check_for_chain(address, 8453), Err(refusal));
    }
    assert_eq!(keys::check_for_chain(keys::generate().address(), 8453), Ok(()));
}

#[test]
fn a_keystore_from_cast_opens_with_its_password_alone() {
    let cast = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.build/bin/cast");
    if !cast.exists() {
        return eprintln!("SKIPPED: cast is missing");
    }
    let folder = tempfile::tempdir().unwrap();
    let secret = B256::from(key(5).expose_secret()).to_string();
    let import = Command::new(cast)
        .args(["wallet", "import", "mine", "--unsafe-password", "pass word", "--private-key"])
        .args([&secret, "--keystore-dir"])
        .arg(folder.path())
        .env("HOME", folder.path())
        .output();
    assert!(import.unwrap().status.success());
    let path = folder.path().join("mine");
    assert_eq!(keys::from_keystore(&path, "pass word").unwrap().address(), key(5).address());
    assert_eq!(keys::from_keystore(&path, "other").unwrap_err(), KeyError::WrongPassword(path));
}

#[test]
fn no_error_repeats_a_key() {
    let folder = tempfile::tempdir().unwrap();
    let secret = format!("{:x}", B256::from(keys::generate().expose_secret()));
    let bare = folder.path().join("key.json");
    fs::write(&bare, format!("\"{secret}\"")).unwrap();
    let errors = [
        keys::from_keystore(&bare, ""),
        keys::from_keystore(Path::new(&secret), ""),
        keys::from_hex(&format!("{secret}0")),
    ];
    for error in errors.map(Result::unwrap_err) {
        assert!(!format!("{error} {error:?}").contains(&secret[..16]), "{error}");
    }
}
