//! What operators have taken, or could take, beyond what they delivered.

use aioum_chain::{
    rusqlite::{self, params},
    store::StoreError,
};
use aioum_core::{Address, Exposure, SessionId, Units};

use super::{Db, Phase, Records, Stored, parsed};
use crate::report::Debt;

/// How far an operator can be trusted.
#[derive(Default)]
pub(crate) struct Standing {
    pub debts: Vec<Debt>,
    /// Its debts, in calls.
    pub owed: Units,
    /// The calls that are signed for and not delivered, in sessions that have ended unsettled.
    pub unsettled: Units,
    /// Whether one of those is being settled now.
    pub settling: bool,
    /// The sessions that it could still settle, or show results for, if it is back.
    pub outstanding: Vec<SessionId>,
    pub exposure: Exposure,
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

    pub async fn standing(&self, operator: Address) -> Result<Standing, StoreError> {
        self.read(move |db| {
            let mut standing = Standing { debts: db.debts()?, ..Standing::default() };
            standing.debts.retain(|debt| debt.operator == operator);
            for debt in &standing.debts {
                // An x402 payment has no session, and is one call.
                let session = db.sessions("id = ?2", debt.session.to_string())?.pop();
                let calls = session.map_or(1, |session| session.record.shortfall_in_calls());
                standing.owed += calls;
                standing.exposure.sessions.insert(debt.session, calls);
            }
            let sessions = db.sessions("finished = ?2", false)?.into_iter();
            for Stored { record, progress, .. } in
                sessions.filter(|s| s.record.terms.operator == operator)
            {
                if matches!(record.phase, Phase::Closing | Phase::Leaving) {
                    let calls = progress.tally.calls_at_risk(record.price);
                    standing.unsettled += calls;
                    standing.exposure.sessions.insert(record.id, calls);
                }
                standing.settling |= record.phase == Phase::Closing;
                if record.phase == Phase::Leaving || record.shortfall > 0 {
                    standing.outstanding.push(record.id);
                }
            }
            standing.exposure.transfers = db.unserved_transfers(operator)?;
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
