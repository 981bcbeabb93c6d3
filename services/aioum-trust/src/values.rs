//! Values as people write and read them. Each serializes as the text that it prints.

use std::{fmt, str::FromStr};

use aioum_core::{
    Address, Amount, AmountError, Deployments, Timestamp, U256, Units, format_units, parse_units,
};
use serde::{Serialize, Serializer};

const ZAI_DECIMALS: u8 = 18;

/// Why a text is not the value that was wanted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum ValueError {
    #[error(transparent)]
    Amount(#[from] AmountError),
    #[error("this is counted in ZAI; write it as \"100 ZAI\"")]
    NotZai,
    #[error("write a share from 0% to 100% as \"12.5%\" or \"1250 bps\"")]
    NotAShare,
    #[error("an address is 0x and 40 hex digits")]
    NotAnAddress,
    #[error("the address's capitals do not match its checksum, so it may hold a typing mistake")]
    Checksum,
    #[error("write a whole number in decimal")]
    NotAnId,
}

/// A sum of ZAI, in its smallest unit. It prints as `1.5 ZAI`, and parses with or without the name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Zai(pub Units);

/// A share in basis points. It prints as `12.5%`, and parses from that or from `1250 bps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Percent(pub u16);

/// A second on the chain's clock. It prints in RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Timestamp);

/// A number of seconds. It prints as `7 days` or `90 minutes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub u64);

/// An address. It prints with its EIP-55 checksum, and mixed-case text must match that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Account(pub Address);

/// The number of a listing, dispute, proposal or the like. It is text in JSON, as on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(pub U256);

/// A sum of any token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Money {
    /// An asset that calls are paid in.
    Known(Amount),
    /// The stake token.
    Zai(Zai),
    /// A token that the deployments file does not name.
    Other(Address, Units),
}

impl Money {
    /// That many units of the token at an address.
    pub fn new(deployments: &Deployments, token: Address, units: Units) -> Self {
        match deployments.asset_at(token) {
            Some(asset) => Self::Known(asset.amount(units)),
            None if token == deployments.aioum_token => Self::Zai(Zai(units)),
            None => Self::Other(token, units),
        }
    }
}

impl From<U256> for Zai {
    fn from(units: U256) -> Self {
        Self(units.saturating_to())
    }
}

impl From<Zai> for U256 {
    fn from(amount: Zai) -> Self {
        Self::from(amount.0)
    }
}

impl From<U256> for Time {
    fn from(second: U256) -> Self {
        Self(second.saturating_to())
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Self {
        Self(U256::from(number))
    }
}

impl FromStr for Zai {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        match split_unit(text) {
            (number, unit) if matches!(&*unit, "" | "zai") => {
                Ok(Self(parse_units(number, ZAI_DECIMALS)?))
            }
            _ => Err(ValueError::NotZai),
        }
    }
}

impl FromStr for Percent {
    type Err = ValueError;

    /// A bare number is refused, since 5 could mean either.
    fn from_str(text: &str) -> Result<Self, ValueError> {
        let bps = match split_unit(text) {
            (number, unit) if unit == "%" => parse_units(number, 2).ok(),
            (number, unit) if unit == "bps" => parse_units(number, 0).ok(),
            _ => None,
        };
        let bps = bps.filter(|bps| *bps <= 10_000).and_then(|bps| bps.try_into().ok());
        bps.map(Self).ok_or(ValueError::NotAShare)
    }
}

impl FromStr for Account {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        let address: Address = text.trim().parse().map_err(|_| ValueError::NotAnAddress)?;
        let digits = &text.trim()[text.trim().len() - 40..];
        let is_mixed = digits != digits.to_lowercase() && digits != digits.to_uppercase();
        if is_mixed && !address.to_string().ends_with(digits) {
            return Err(ValueError::Checksum);
        }
        Ok(Self(address))
    }
}

impl FromStr for Id {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        aioum_core::decimal::parse(text.trim()).map(Self).map_err(|_| ValueError::NotAnId)
    }
}

/// `1.5 ZAI` gives `1.5 ` and `zai`.
pub(crate) fn split_unit(text: &str) -> (&str, String) {
    let text = text.trim();
    let number = text.trim_end_matches(|letter: char| letter.is_alphabetic() || letter == '%');
    (number, text[number.len()..].to_lowercase())
}

impl fmt::Display for Zai {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ZAI", format_units(self.0, ZAI_DECIMALS))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", format_units(self.0.into(), 2))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        aioum_chain::rfc3339(self.0).fmt(f)
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut units = [(86_400, "day"), (3600, "hour"), (60, "minute")].into_iter();
        let whole = units.find(|(length, _)| self.0.is_multiple_of(*length));
        let (length, name) = whole.unwrap_or((1, "second"));
        write!(f, "{} {name}{}", self.0 / length, if self.0 == length { "" } else { "s" })
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(amount) => amount.fmt(f),
            Self::Zai(amount) => amount.fmt(f),
            Self::Other(token, units) => write!(f, "{units} units of {token}"),
        }
    }
}

macro_rules! serialize_as_text {
    ($($value:ty),*) => {$(
        impl Serialize for $value {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    )*};
}

serialize_as_text!(Account, Id, Money, Percent, Period, Time, Zai);
