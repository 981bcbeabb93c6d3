//! What goes into a statement, and what comes out.

use std::{any::type_name, fmt::Display, str::FromStr};

use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Result};

/// The parameters of a statement, as a slice of [`Value`]s.
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::Value::from($value)),*] };
}

/// The text that [`Row::json`] reads.
///
/// # Panics
/// If `value` has a map whose keys are not strings.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored values have only string keys")
}

/// A parameter or a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// `NULL`.
    Null,
    /// `BIGINT`.
    Int(i64),
    /// A parameter above `i64::MAX`. Its statement fails, where a cast would store another number.
    TooLarge(u64),
    /// `TEXT`. PostgreSQL refuses a NUL in it.
    Text(&'a str),
    /// `BLOB` or `BYTEA`.
    Bytes(&'a [u8]),
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<u64> for Value<'_> {
    fn from(number: u64) -> Self {
        number.try_into().map_or(Self::TooLarge(number), Self::Int)
    }
}

impl From<bool> for Value<'_> {
    fn from(is_set: bool) -> Self {
        Self::Int(is_set.into())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<'a, const N: usize> From<&'a [u8; N]> for Value<'a> {
    fn from(bytes: &'a [u8; N]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// One row of a result.
#[derive(Clone, Copy, Debug)]
pub enum Row<'a> {
    #[doc(hidden)]
    Sqlite(&'a rusqlite::Row<'a>),
    #[doc(hidden)]
    #[cfg(feature = "postgres")]
    Postgres(&'a tokio_postgres::Row),
}

impl<'a> Row<'a> {
    /// The column at that place, from 0.
    pub fn get<T: Column<'a>>(self, place: usize) -> Result<T> {
        let value = match self {
            Self::Sqlite(row) => crate::sqlite::column(row, place),
            #[cfg(feature = "postgres")]
            Self::Postgres(row) => row.try_get(place).ok(),
        };
        let mismatch = || unreadable(place, format_args!("it is not a {}", type_name::<T>()));
        value.and_then(T::from_value).ok_or_else(mismatch)
    }

    /// A column of JSON text. `NULL` reads as `null`.
    pub fn json<T: DeserializeOwned>(self, place: usize) -> Result<T> {
        let text = self.get::<Option<&str>>(place)?.unwrap_or("null");
        serde_json::from_str(text).map_err(|error| unreadable(place, error))
    }

    /// A column of text, parsed.
    pub fn parse<T: FromStr<Err: Display>>(self, place: usize) -> Result<T> {
        self.get::<&str>(place)?.parse().map_err(|error| unreadable(place, error))
    }
}

fn unreadable(place: usize, reason: impl Display) -> Error {
    Error::Damaged(format!("column {place} cannot be read: {reason}"))
}

/// A type that a column can be read as.
pub trait Column<'a>: Sized {
    /// `None` if the value is of another type, or out of range.
    fn from_value(value: Value<'a>) -> Option<Self>;
}

impl Column<'_> for i64 {
    fn from_value(value: Value<'_>) -> Option<Self> {
        if let Value::Int(number) = value { Some(number) } else { None }
    }
}

impl Column<'_> for u64 {
    fn from_value(value: Value<'_>) -> Option<Self> {
        i64::from_value(value)?.try_into().ok()
    }
}

impl Column<'_> for bool {
    fn from_value(value: Value<'_>) -> Option<Self> {
        i64::from_value(value).map(|number| number != 0)
    }
}

impl<'a> Column<'a> for &'a str {
    fn from_value(value: Value<'a>) -> Option<Self> {
        if let Value::Text(text) = value { Some(text) } else { None }
    }
}

impl Column<'_> for String {
    fn from_value(value: Value<'_>) -> Option<Self> {
        <&str>::from_value(value).map(str::to_owned)
    }
}

impl<'a> Column<'a> for &'a [u8] {
    fn from_value(value: Value<'a>) -> Option<Self> {
        if let Value::Bytes(bytes) = value { Some(bytes) } else { None }
    }
}

impl<const N: usize> Column<'_> for [u8; N] {
    fn from_value(value: Value<'_>) -> Option<Self> {
        <&[u8]>::from_value(value)?.try_into().ok()
    }
}

impl<'a, T: Column<'a>> Column<'a> for Option<T> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        if value == Value::Null { Some(None) } else { T::from_value(value).map(Some) }
    }
}
