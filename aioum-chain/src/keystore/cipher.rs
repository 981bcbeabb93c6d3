//! The ciphers that wallets encrypt a key with.

use aes::{
    Aes128, Aes192, Aes256, Block,
    cipher::{BlockModeDecrypt, KeyIvInit, StreamCipher},
};
use ctr::Ctr128BE;

use super::json::{Fields, unknown};

pub(super) struct Cipher {
    mode: Mode,
    /// Whether its `iv` was short, which damage makes it too.
    pub is_padded: bool,
    iv: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Aes128Ctr,
    Aes192Ctr,
    Aes256Ctr,
    Aes128Cbc,
}

impl Cipher {
    pub fn parse(crypto: &Fields) -> Result<Self, String> {
        let mode = match crypto.text("cipher")? {
            "aes-128-ctr" => Mode::Aes128Ctr,
            "aes-192-ctr" => Mode::Aes192Ctr,
            "aes-256-ctr" => Mode::Aes256Ctr,
            "aes-128-cbc" => Mode::Aes128Cbc,
            other => return Err(unknown("cipher", other, "AES in CTR mode and aes-128-cbc")),
        };
        // Python's wallets have written the counter as a number, without its leading zeros.
        match crypto.object("cipherparams")?.hex("iv")? {
            iv if (14..=16).contains(&iv.len()) => {
                let is_padded = iv.len() < 16;
                Ok(Self { mode, is_padded, iv: [vec![0; 16 - iv.len()], iv].concat() })
            }
            _ => Err("it is damaged: its `iv` is not 16 bytes".into()),
        }
    }

    pub fn is_standard(&self) -> bool {
        self.mode == Mode::Aes128Ctr
    }

    pub fn key_bytes(&self) -> usize {
        match self.mode {
            Mode::Aes128Ctr | Mode::Aes128Cbc => 16,
            Mode::Aes192Ctr => 24,
            Mode::Aes256Ctr => 32,
        }
    }

    /// The cipher's key is the start of `secret`.
    pub fn decrypt(&self, secret: &[u8], ciphertext: &[u8]) -> Option<Vec<u8>> {
        let key = &secret[..self.key_bytes()];
        match self.mode {
            Mode::Aes128Ctr => ctr::<Ctr128BE<Aes128>>(key, &self.iv, ciphertext),
            Mode::Aes192Ctr => ctr::<Ctr128BE<Aes192>>(key, &self.iv, ciphertext),
            Mode::Aes256Ctr => ctr::<Ctr128BE<Aes256>>(key, &self.iv, ciphertext),
            Mode::Aes128Cbc => cbc(key, &self.iv, ciphertext),
        }
    }
}

fn ctr<C: KeyIvInit + StreamCipher>(key: &[u8], iv: &[u8], ciphertext: &[u8]) -> Option<Vec<u8>> {
    let mut content = ciphertext.to_vec();
    C::new_from_slices(key, iv).ok()?.apply_keystream(&mut content);
    Some(content)
}

/// A key fills two blocks. web3swift adds no padding, and OpenSSL a whole block of it.
fn cbc(key: &[u8], iv: &[u8], ciphertext: &[u8]) -> Option<Vec<u8>> {
    let mut content = ciphertext.to_vec();
    let (blocks, []) = Block::slice_as_chunks_mut(&mut content) else { return None };
    cbc::Decryptor::<Aes128>::new_from_slices(key, iv).ok()?.decrypt_blocks(blocks);
    Some(content.strip_suffix(&[16; 16]).unwrap_or(&content).to_vec())
}
