//! Why a role's step cannot be taken.

use aioum_chain::Revert;

use crate::{ActionError, explain};

/// The result of a read or a step.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a read or a step failed.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    /// A contract said no, and nothing changed.
    #[error("{}", explain(.0).unwrap_or_else(|| format!("the contract refused: {}", .0)))]
    Reverted(Revert),
    /// The step would fail or do nothing, for a reason that is known without trying it.
    #[error("{0}")]
    Refused(String),
    /// A plan stopped after some of its transactions had succeeded.
    #[error("{cause}; these steps were done before that: {}", .done.join("; "))]
    Partly { done: Vec<String>, cause: Box<Self> },
    #[error(transparent)]
    Action(#[from] ActionError),
    #[error(transparent)]
    Store(#[from] aioum_sql::Error),
    #[error(transparent)]
    Chain(aioum_chain::Error),
}

impl From<aioum_chain::Error> for Error {
    fn from(error: aioum_chain::Error) -> Self {
        match error {
            aioum_chain::Error::Reverted(revert) => Self::Reverted(revert),
            other => Self::Chain(other),
        }
    }
}

/// Returns [`Error::Refused`] with a formatted sentence.
macro_rules! refuse {
    ($($sentence:tt)*) => {
        return Err($crate::Error::Refused(format!($($sentence)*)))
    };
}

pub(crate) use refuse;
