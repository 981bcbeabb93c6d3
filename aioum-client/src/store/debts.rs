//! What operators have taken, or could take, beyond what they delivered.

use aioum_chain::{
    rusqlite::{self, params},
    store::StoreError,
};
use aioum_core::{
    Address,
    payer::{Debt, Standing},
};

use super::{AgentStore, Db, parsed};

impl AgentStore {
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
            let mut standing = Standing::default();
            for debt in db.debts()?.into_iter().filter(|debt| debt.operator == operator) {
                let session = db.sessions("id = ?2", debt.session.to_string())?.pop();
                standing.add_debt(debt, session.as_ref().map(|session| &session.record));
            }
            let sessions = db.sessions("finished = ?2", false)?.into_iter();
            for session in sessions.filter(|session| session.record.terms.operator == operator) {
                standing.add_session(&session.record, &session.progress);
            }
            standing.add_payments(db.unserved_transfers(operator)?);
            Ok(standing)
        })
        .await
    }
}

impl Db<'_> {
    /// A shortfall of zero clears the session's debt.
    pub(super) fn set_debt(&self, debt: &Debt) -> rusqlite::Result<()> {
        let chain = &self.scope.chain;
        let session = debt.session.to_string();
        self.sql.execute("DELETE FROM debts WHERE chain = ? AND session = ?", [chain, &session])?;
        if debt.shortfall.units > 0 {
            let values = params![
                chain,
                session,
                debt.operator.to_string(),
                debt.shortfall.to_string(),
                debt.certain
            ];
            self.sql.execute("INSERT INTO debts VALUES (?, ?, ?, ?, ?)", values)?;
        }
        Ok(())
    }

    fn debts(&self) -> rusqlite::Result<Vec<Debt>> {
        let query = "SELECT operator, session, shortfall, certain FROM debts WHERE chain = ?";
        self.rows(query, [&self.scope.chain], |row| {
            Ok(Debt {
                operator: parsed(row, 0)?,
                session: parsed(row, 1)?,
                shortfall: parsed(row, 2)?,
                certain: row.get(3)?,
            })
        })
    }
}
