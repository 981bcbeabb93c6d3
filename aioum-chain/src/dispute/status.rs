//! Where a dispute stands.

use std::fmt;

use serde::Serialize;

/// Where a dispute stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DisputeStatus {
    /// It waits for a verdict.
    Open,
    /// The client won.
    Upheld,
    /// The operator won.
    Rejected,
    /// No verdict came in time.
    TimedOut,
}

impl DisputeStatus {
    /// From its number in the contract. Zero stands for no dispute.
    pub fn from_code(code: u8) -> Option<Self> {
        let all = [Self::Open, Self::Upheld, Self::Rejected, Self::TimedOut];
        all.get(usize::from(code.checked_sub(1)?)).copied()
    }
}

impl fmt::Display for DisputeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Open => "open",
            Self::Upheld => "upheld",
            Self::Rejected => "rejected",
            Self::TimedOut => "timed out",
        })
    }
}
