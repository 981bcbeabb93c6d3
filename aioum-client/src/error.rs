//! Why a call gave no result.

use aioum_chain::{NetworkError, SearchError, store::StoreError};
use aioum_core::{Address, Amount, SessionId, SignerError};

use crate::{CallResult, Failure};

/// Why an [`Agent`](crate::Agent) did not do what it was asked.
///
/// A call that fails costs nothing, unless its error is [`OutcomeUnknown`](Self::OutcomeUnknown),
/// [`ResultLost`](Self::ResultLost) or [`ResponseTooLarge`](Self::ResponseTooLarge), or
/// it went to several operators and found [`NoMajority`](Self::NoMajority).
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    /// An option or an argument cannot be used.
    #[error("{reason}")]
    InvalidInput { reason: String },
    /// `held` is not spent, but a node could still take it.
    #[error(
        "a call costs {price}, and the budget of {budget} has {spent} spent{}",
        if .held.units == 0 { String::new() } else { format!(" and {} held in deposits", .held) }
    )]
    BudgetExceeded { budget: Amount, spent: Amount, held: Amount, price: Amount },
    #[error("a call costs {price}, and the highest price allowed is {max_price}")]
    PriceTooHigh { price: Amount, max_price: Amount },
    #[error("{account} holds {balance}, and needs {needed}")]
    InsufficientBalance { account: Address, balance: Amount, needed: Amount },
    #[error("{operator} is not among the allowed operators")]
    OperatorNotAllowed { operator: Address },
    #[error(
        "operator {operator} took {shortfall} more than it delivered; to pay it again, run \
         `aioum sessions forgive {operator}`"
    )]
    OperatorRefused { operator: Address, shortfall: Amount },
    /// The offer is not for this network or asset, or the chain contradicts it.
    #[error("the offer is refused: {reason}")]
    BadOffer { reason: String },
    #[error("the node has no tool named {tool:?}")]
    UnknownTool { tool: String },
    #[error("the node refused the call: {reason}")]
    Refused { reason: String },
    /// `json` is the tool's whole result.
    #[error("the tool failed, and was not paid: {message}")]
    ToolFailed { message: String, json: String },
    #[error("the call was not served, and was not paid: {reason}")]
    NotServed { reason: String },
    #[error("{url} cannot be reached: {reason}")]
    Unreachable { url: String, reason: String },
    /// Repeating the call under the same idempotency key is safe.
    #[error("the outcome of the call is unknown, so its {amount} stays counted as spent: {reason}")]
    OutcomeUnknown { amount: Amount, session: Option<SessionId>, reason: String },
    #[error("the call succeeded and cost {price}, but its result is lost")]
    ResultLost { price: Amount },
    #[error("the response, which cost {price}, is longer than the limit of {limit} bytes")]
    ResponseTooLarge { limit: usize, price: Amount },
    #[error("the idempotency key {key:?} belongs to another request")]
    KeyConflict { key: String },
    /// A deposit could not be made, or could not be brought back. It stays on record.
    #[error("the deposit was not moved: {reason}")]
    DepositFailed { reason: String },
    /// The market has nobody, or too few, that this agent may pay.
    #[error("{reason}")]
    NoRoute { reason: String },
    /// Each of the `results` is paid for, and has its receipt.
    #[error(
        "no result came from more than half of the {asked} operators, of which {} gave one{}",
        .results.len(), Failure::first_of(.failures)
    )]
    NoMajority { asked: usize, results: Vec<CallResult>, failures: Vec<Failure> },
    #[error("the agent is closed")]
    Closed,

    #[error(transparent)]
    Signer(#[from] SignerError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Network(#[from] NetworkError),
    #[error(transparent)]
    Search(#[from] SearchError),
    #[error(transparent)]
    Chain(aioum_chain::Error),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn invalid(reason: impl ToString) -> Self {
        Self::InvalidInput { reason: reason.to_string() }
    }

    pub(crate) fn bad_offer(reason: impl ToString) -> Self {
        Self::BadOffer { reason: reason.to_string() }
    }

    pub(crate) fn no_route(reason: impl ToString) -> Self {
        Self::NoRoute { reason: reason.to_string() }
    }

    pub(crate) fn may_be_billed(&self) -> bool {
        matches!(
            self,
            Self::OutcomeUnknown { .. } | Self::ResultLost { .. } | Self::ResponseTooLarge { .. }
        )
    }

    pub(crate) fn not_served(reason: impl ToString) -> Self {
        Self::NotServed { reason: reason.to_string() }
    }

    pub(crate) fn unknown(amount: Amount, session: Option<SessionId>, why: impl ToString) -> Self {
        Self::OutcomeUnknown { amount, session, reason: why.to_string() }
    }

    /// Whether a contract refused what was asked, and not merely the payer's signature.
    pub(crate) fn refuses_terms(&self) -> bool {
        let Self::Chain(aioum_chain::Error::Reverted(revert)) = self else { return false };
        // Each token, and Permit2, has its own words for that.
        !revert.to_string().to_lowercase().contains("sign")
    }
}

impl From<aioum_chain::Error> for Error {
    fn from(error: aioum_chain::Error) -> Self {
        match error {
            aioum_chain::Error::Signer(error) => Self::Signer(error),
            aioum_chain::Error::Store(error) => Self::Store(error),
            other => Self::Chain(other),
        }
    }
}

/// A stranger's words, fit for one line of an error or a log.
pub(crate) fn excerpt(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(500).collect()
}
