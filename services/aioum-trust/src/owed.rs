//! Payouts that could not be delivered, and wait in the contracts.

use aioum_chain::Call;
use aioum_core::{Address, Asset};

use crate::{Actor, Plan, Result, contracts::DisputeManager, error::refuse};

impl Actor {
    /// Sends `to` the earnings, refunds, bonds and fees that the account itself could not receive.
    pub async fn withdraw_owed(&self, to: Address) -> Result<Plan> {
        self.check_payee(to)?;
        let mut owed = Vec::new();
        for asset in Asset::ALL.into_iter().filter_map(|asset| self.at().address_of(asset)) {
            let units = self.chain.owed(self.me, asset).await?;
            owed.push((asset, units, self.chain.withdraw_call(asset, to)));
        }
        let disputes = self.at().dispute_manager;
        let units = self.read(disputes, DisputeManager::owedCall { account: self.me }).await?;
        let call = Call::new(disputes, &DisputeManager::withdrawCall { to });
        owed.push((self.bond_token().await?, units.saturating_to(), call));

        owed.retain(|(_, units, _)| *units != 0);
        if owed.is_empty() {
            refuse!("nothing is owed to {}", self.me);
        }
        let steps = owed.into_iter().map(|(token, units, call)| {
            let sum = self.money(token, units);
            (sum, call.described(format!("Withdraw {sum}")))
        });
        let (sums, calls): (Vec<_>, _) = steps.unzip();
        Ok(self
            .plan_all(format!("Withdraw what you are owed to {to}"), calls)
            .await?
            .receiving(sums))
    }
}
