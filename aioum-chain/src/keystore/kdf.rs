//! From a password to a keystore's secret, at a cost that the file chooses and that has a limit.

use pbkdf2::pbkdf2_hmac;
use sha2::{Sha256, Sha384, Sha512};

use super::{
    EXPORT,
    json::{Fields, unknown},
};

/// Four times what geth's default takes.
const MAX_SCRYPT_GIB: u128 = 1;
/// The product of `n`, `r` and `p`: sixteen times geth's default.
const MAX_SCRYPT_WORK: u128 = 1 << 25;
/// Sixteen times eth-account's default.
const MAX_ROUNDS: u32 = 16_000_000;
const SECRET_BYTES: std::ops::RangeInclusive<usize> = 32..=256;

pub(super) struct Kdf {
    function: Function,
    salt: Vec<u8>,
    secret_bytes: usize,
}

enum Function {
    Scrypt(scrypt::Params),
    Pbkdf2 { derive: fn(&[u8], &[u8], u32, &mut [u8]), rounds: u32 },
}

impl Kdf {
    pub fn parse(crypto: &Fields) -> Result<Self, String> {
        let params = crypto.object("kdfparams")?;
        let function = match crypto.text("kdf")? {
            "scrypt" => Function::scrypt(&params)?,
            "pbkdf2" => Function::pbkdf2(&params)?,
            other => return Err(unknown("kdf", other, "scrypt and pbkdf2")),
        };
        let length = usize::try_from(params.number("dklen")?).ok();
        let secret_bytes = length.filter(|length| SECRET_BYTES.contains(length));
        let secret_bytes =
            secret_bytes.ok_or("it is damaged: its `dklen` is not from 32 to 256")?;
        Ok(Self { function, salt: params.hex("salt")?, secret_bytes })
    }

    /// The secret has at least 32 bytes.
    pub fn derive(&self, password: &str) -> Vec<u8> {
        let password = password.as_bytes();
        let mut secret = vec![0; self.secret_bytes];
        match self.function {
            Function::Scrypt(params) => scrypt::scrypt(password, &self.salt, &params, &mut secret)
                .expect("the secret's length is one that scrypt gives"),
            Function::Pbkdf2 { derive, rounds } => {
                derive(password, &self.salt, rounds, &mut secret)
            }
        }
        secret
    }
}

impl Function {
    fn scrypt(params: &Fields) -> Result<Self, String> {
        let n = u128::from(params.number("n")?);
        let r = u128::from(params.number("r")?);
        let p = u128::from(params.number("p")?);
        let memory = r.saturating_mul(n.max(p)).saturating_mul(128);
        if memory > MAX_SCRYPT_GIB << 30 || (n * r).saturating_mul(p) > MAX_SCRYPT_WORK {
            return Err(format!(
                "its scrypt cost (n = {n}, r = {r}, p = {p}) is above the limit of \
                 {MAX_SCRYPT_GIB} GiB and n * r * p = {MAX_SCRYPT_WORK}; {EXPORT}"
            ));
        }
        let checked = || {
            let log_n = (n > 1 && n.is_power_of_two()).then(|| n.ilog2())?.try_into().ok()?;
            scrypt::Params::new(log_n, r.try_into().ok()?, p.try_into().ok()?).ok()
        };
        let rule = "it is damaged: scrypt's `n` is a power of two, and `r` and `p` are above zero";
        Ok(Self::Scrypt(checked().ok_or(rule)?))
    }

    fn pbkdf2(params: &Fields) -> Result<Self, String> {
        let derive = match params.text("prf")? {
            "hmac-sha256" => pbkdf2_hmac::<Sha256>,
            "hmac-sha384" => pbkdf2_hmac::<Sha384>,
            "hmac-sha512" => pbkdf2_hmac::<Sha512>,
            other => return Err(unknown("prf", other, "hmac-sha256, -sha384 and -sha512")),
        };
        let count = params.number("c")?;
        match u32::try_from(count) {
            Ok(rounds @ 1..=MAX_ROUNDS) => Ok(Self::Pbkdf2 { derive, rounds }),
            _ => Err(format!(
                "its pbkdf2 cost (c = {count}) is outside the limit of 1 to {MAX_ROUNDS}; {EXPORT}"
            )),
        }
    }
}
