//! What operators have taken, or could take, beyond what they delivered.

use aioum_chain::{
    rusqlite::{self, params},
    store::StoreError,
};
use aioum_core::{Address, Asset, Units};

use super::{Db, Phase, Records, Stored, parsed};
use crate::report::Debt;

/// How far an operator can be trusted with one asset.
pub(crate) struct Standing {
    pub debts: Vec<Debt>,
    /// What is signed and not delivered, in sessions that have ended and are not settled.
    pub in_doubt: Units,
    /// Whether one of those is being settled now.
    pub settling: bool,
}

impl Records {
    pub async fn debts(&self) -> Result<Vec<Debt>, StoreError> {
        self.read(|db| db.debts()).await
    }

    /// Clears an operator's debts, and gives them.
    pub async fn forgive(&self, operator: Address) -> Result<Vec<Debt>, StoreError> {
        self.write(move |db| {
            let debts = db.debts()?.into_iter().filter(|debt| debt.operator == operator).collect();
            let clear = "DELETE FROM debts WHERE chain = ? AND operator = ?";
            db.sql.execute(clear, [&db.scope.chain, &operator.to_string()]).map(|_| debts)
        })
        .await
    }

    pub async fn standing(&self, operator: Address, asset: Asset) -> Result<Standing, StoreError> {
        self.read(move |db| {
            let mut debts = db.debts()?;
            debts.retain(|debt| debt.operator == operator);
            let mut standing = Standing { debts, in_doubt: 0, settling: false };
            for Stored { record, progress, .. } in db.sessions("finished = ?2", false)? {
                let ended = matches!(record.phase, Phase::Closing | Phase::Leaving);
                if ended && record.terms.operator == operator && record.asset == asset {
                    standing.in_doubt += progress.tally.signed.saturating_sub(progress.tally.paid);
                    standing.settling |= record.phase == Phase::Closing;
                }
            }
            Ok(standing)
        })
        .await
    }
}

impl Db<'_> {
    /// A shortfall of zero clears the session's debt.
    pub(super) fn set_debt(&self, debt: &Debt) -> rusqlite::Result<()> {
        let (chain, session) = (&self.scope.chain, debt.session.to_string());
        self.sql.execute("DELETE FROM debts WHERE chain = ? AND session = ?", [chain, &session])?;
        if debt.shortfall.units > 0 {
            let (operator, shortfall) = (debt.operator.to_string(), debt.shortfall.to_string());
            let values = params![chain, session, operator, shortfall, debt.certain];
            self.sql.execute("INSERT INTO debts VALUES (?, ?, ?, ?, ?)", values)?;
        }
        Ok(())
    }

    fn debts(&self) -> rusqlite::Result<Vec<Debt>> {
        let query = "SELECT operator, session, shortfall, certain FROM debts WHERE chain = ?";
        self.rows(query, [&self.scope.chain], |row| {
            let (operator, session, shortfall) =
                (parsed(row, 0)?, parsed(row, 1)?, parsed(row, 2)?);
            Ok(Debt { operator, session, shortfall, certain: row.get(3)? })
        })
    }
}
