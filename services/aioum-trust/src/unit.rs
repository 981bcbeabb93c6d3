//! What a contract's number counts. An ABI does not say, but the parameter's name does.

use aioum_core::{Asset, U256, parse_amount};

use crate::{Percent, Period, Zai, values::split_unit};

/// The endings of names, in lower case.
const NAMES: [(Unit, &[&str]); 4] = [
    (Unit::Share, &["bps"]),
    (Unit::Seconds, &["delay", "period", "timeout", "unbonding", "window"]),
    (Unit::Zai, &["listingbond", "minquorum", "persession", "slashamount", "stake", "threshold"]),
    (Unit::Asset(Asset::Usdc), &["bondamount", "juryfee"]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Share,
    Seconds,
    Zai,
    Asset(Asset),
}

impl Unit {
    pub fn of_parameter(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let found = NAMES.iter().find(|(_, ends)| ends.iter().any(|end| name.ends_with(end)));
        found.map(|(unit, _)| *unit)
    }

    /// A number with its unit: `3%`, `100 ZAI`, `10 USDC`, `2 days`.
    pub fn read(text: &str) -> Option<(U256, Self)> {
        if matches!(&*split_unit(text).1, "%" | "bps") {
            text.parse().ok().map(|Percent(bps)| (U256::from(bps), Self::Share))
        } else if let Ok(amount) = parse_amount(text) {
            Some((U256::from(amount.units), Self::Asset(amount.asset)))
        } else if split_unit(text).1 == "zai" {
            text.parse::<Zai>().ok().map(|amount| (amount.into(), Self::Zai))
        } else {
            let time = humantime::parse_duration(&text.to_lowercase()).ok()?;
            (time.subsec_nanos() == 0).then(|| (U256::from(time.as_secs()), Self::Seconds))
        }
    }

    /// The text that [`Unit::read`] reads as exactly this number, if there is one.
    pub fn write(self, number: U256) -> Option<String> {
        Some(match self {
            Self::Share => {
                Percent(number.try_into().ok().filter(|bps| *bps <= 10_000)?).to_string()
            }
            Self::Seconds => Period(number.try_into().ok()?).to_string(),
            Self::Zai => Zai(number.try_into().ok()?).to_string(),
            Self::Asset(asset) => asset.amount(number.try_into().ok()?).to_string(),
        })
    }

    pub fn name(self) -> String {
        match self {
            Self::Share => "basis points".into(),
            Self::Seconds => "time".into(),
            Self::Zai => "ZAI".into(),
            Self::Asset(asset) => asset.to_string(),
        }
    }
}
