//! The score that a payer gives an operator.

use serde::{Deserialize, Serialize};

/// What a payer met on one session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Experience {
    /// Results that came in good time.
    pub prompt: u32,
    /// Results that came slowly.
    pub slow: u32,
    /// Calls that failed or got no answer.
    pub failed: u32,
    /// Whether the operator took more than it delivered.
    pub overcharged: bool,
}

impl Experience {
    /// From 0 to 100: the share of calls that went well, with a slow one worth half. Taking too
    /// much scores 0, and a session without calls has no score.
    pub fn score(&self) -> Option<u8> {
        if self.overcharged {
            return Some(0);
        }
        let [prompt, slow, failed] = [self.prompt, self.slow, self.failed].map(u64::from);
        (100 * prompt + 50 * slow).checked_div(prompt + slow + failed)?.try_into().ok()
    }
}
