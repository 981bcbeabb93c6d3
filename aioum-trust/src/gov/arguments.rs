//! A function's arguments, to and from the text that people write.

use aioum_core::{Deployments, U256, parse_amount};
use alloy_dyn_abi::{DynSolType, DynSolValue, Specifier};
use alloy_json_abi::Param;
use alloy_primitives::hex;

use super::names::{address_named, contract_name};
use crate::{Account, Percent, Zai, values::split_unit};

/// Reads `a, b, c`, each with or without its `name:`. The error says what is wrong.
pub(super) fn read_all(
    at: &Deployments,
    params: &[Param],
    text: &str,
) -> Result<Vec<DynSolValue>, String> {
    let texts = split(text);
    if texts.len() != params.len() {
        let wanted: Vec<_> = params.iter().map(|p| format!("{} {}", p.ty, p.name)).collect();
        return Err(format!("give ({}), and not {} values", wanted.join(", "), texts.len()));
    }
    let read_named = |(param, text): (&Param, &str)| {
        let unnamed = text.strip_prefix(&param.name).and_then(|rest| rest.trim().strip_prefix(':'));
        read(at, param, unnamed.unwrap_or(text).trim())
            .map_err(|why| format!("{}: {why}", param.name))
    };
    params.iter().zip(texts).map(read_named).collect()
}

/// Splits at the commas that are outside brackets and quotes.
pub(super) fn split(text: &str) -> Vec<&str> {
    let (mut depth, mut quoted) = (0usize, false);
    let parts = text.split(|letter| {
        match letter {
            '"' => quoted = !quoted,
            '(' | '[' if !quoted => depth += 1,
            ')' | ']' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        letter == ',' && depth == 0 && !quoted
    });
    if text.trim().is_empty() { Vec::new() } else { parts.map(str::trim).collect() }
}

fn read(at: &Deployments, param: &Param, text: &str) -> Result<DynSolValue, String> {
    let kind = param.resolve().map_err(|error| error.to_string())?;
    Ok(match kind {
        DynSolType::Tuple(_) => {
            let fields = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
            let fields = fields.ok_or("put its fields in brackets")?;
            DynSolValue::Tuple(read_all(at, &param.components, fields)?)
        }
        DynSolType::Address => match address_named(at, text) {
            Some(address) => address.into(),
            None => text.parse::<Account>().map_err(|error| error.to_string())?.0.into(),
        },
        DynSolType::Uint(bits) => match read_number(param, text)? {
            number if number.bit_len() <= bits => DynSolValue::Uint(number, bits),
            number => return Err(format!("{number} does not fit in {}", param.ty)),
        },
        _ => kind.coerce_str(text).map_err(|_| format!("{text:?} is not a {}", param.ty))?,
    })
}

/// A plain number, or one with a unit: `3%`, `100 ZAI`, `10 USDC`, `2 days`.
fn read_number(param: &Param, text: &str) -> Result<U256, String> {
    let number = match split_unit(text).1.as_str() {
        "" => aioum_core::decimal::parse(text).ok(),
        // Elsewhere 4% could be 4 as well as 400.
        "%" | "bps" if !is_share(param) => return Err("it is not counted in basis points".into()),
        "%" | "bps" => text.parse().ok().map(|Percent(bps)| U256::from(bps)),
        "zai" => text.parse::<Zai>().ok().map(Into::into),
        _ => parse_amount(text).ok().map(|amount| U256::from(amount.units)).or_else(|| {
            let time = humantime::parse_duration(&text.to_lowercase()).ok()?;
            (time.subsec_nanos() == 0).then(|| U256::from(time.as_secs()))
        }),
    };
    number.ok_or_else(|| format!("{text:?} is not a number such as 300, 3%, 100 ZAI or 2 days"))
}

/// The text that [`read_all`] reads as these values.
pub(super) fn write_all(at: &Deployments, params: &[Param], values: &[DynSolValue]) -> String {
    let written = params.iter().zip(values).map(|(param, value)| match param.name.as_str() {
        "" => write(at, param, value),
        name => format!("{name}: {}", write(at, param, value)),
    });
    written.collect::<Vec<_>>().join(", ")
}

fn write(at: &Deployments, param: &Param, value: &DynSolValue) -> String {
    match value {
        DynSolValue::Uint(number, _) => {
            let share = u16::try_from(*number).ok().filter(|bps| is_share(param) && *bps <= 10_000);
            share.map_or_else(|| number.to_string(), |bps| Percent(bps).to_string())
        }
        DynSolValue::Address(address) => {
            contract_name(at, *address).map_or_else(|| address.to_string(), str::to_owned)
        }
        DynSolValue::Bool(flag) => flag.to_string(),
        DynSolValue::String(text) => format!("{text:?}"),
        DynSolValue::Tuple(fields) => format!("({})", write_all(at, &param.components, fields)),
        DynSolValue::Array(items) | DynSolValue::FixedArray(items) => {
            let items: Vec<_> = items.iter().map(|item| write(at, param, item)).collect();
            format!("[{}]", items.join(", "))
        }
        other => hex::encode_prefixed(other.abi_encode_packed()),
    }
}

fn is_share(param: &Param) -> bool {
    param.name.to_lowercase().ends_with("bps")
}
