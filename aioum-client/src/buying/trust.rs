//! Whether an operator's past leaves it any of its window.

use aioum_core::{Address, Units};

use super::Buyer;
use crate::{
    disputes,
    error::{Error, Result},
    keeping::UNANSWERED_CALLS,
    store::Standing,
};

/// What an operator's past allows.
pub(super) enum Trust {
    Granted,
    /// It has to settle an earlier session first, and is being asked to.
    AfterSettling(Error),
}

impl Buyer {
    /// An operator has one window, however many services and sessions it goes through.
    pub(super) async fn trust(&self, operator: Address) -> Result<Trust> {
        if let Some(refusal) = disputes::refusals(self).await?.remove(&operator) {
            return Err(refusal);
        }
        let mut standing = self.keeper.records.standing(operator).await?;
        if !(self.has_room(&standing) || standing.outstanding.is_empty()) {
            self.keeper.catch_up(&standing.outstanding).await;
            standing = self.keeper.records.standing(operator).await?;
        }
        let has_room = self.has_room(&standing);
        let shared = self.keeper.operator(operator);
        shared.window().set_recorded(standing.exposure);
        let oversized = shared.window().oversized();
        if let Some(debt) = standing.debts.iter().find(|debt| debt.certain) {
            return Err(Error::overcharged(operator, debt.shortfall));
        } else if oversized > 0 && oversized + standing.owed >= self.window() {
            return Err(Error::not_served(format!(
                "operator {operator} has billed {oversized} results that were longer than this \
                 agent's max_response_bytes; make an agent with a higher limit"
            )));
        } else if has_room {
            return Ok(Trust::Granted);
        } else if let [first, ..] = &standing.debts[..]
            && standing.owed >= self.window()
        {
            let asset = first.shortfall.asset;
            let shortfalls = standing.debts.iter().map(|debt| debt.shortfall);
            let units = shortfalls.filter(|owed| owed.asset == asset).map(|owed| owed.units).sum();
            return Err(Error::overcharged(operator, asset.amount(units)));
        }
        let unsettled = Error::not_served(format!(
            "operator {operator} has not settled earlier sessions, in which it could bill {} calls \
             that it did not deliver",
            standing.unsettled
        ));
        if standing.settling { Ok(Trust::AfterSettling(unsettled)) } else { Err(unsettled) }
    }

    /// In calls.
    pub(super) fn window(&self) -> Units {
        self.options.window.into()
    }

    fn has_room(&self, standing: &Standing) -> bool {
        standing.owed + standing.unsettled < self.window()
            && standing.unsettled < UNANSWERED_CALLS as Units
    }
}
