//! The budget: nothing is authorised until it has been set aside here.

use aioum_chain::{
    now,
    rusqlite::{self, params},
    store::StoreError,
};
use aioum_core::{Amount, Units, relay::RelayFee};

use super::{Budget, Db, FOLDER_BUDGET, Phase, Progress, Record, Records, Stored, parsed};

/// For this long after somebody had to wait for the budget, a deposit leaves half of it free.
const SHARING_SECONDS: u64 = 600;

/// A request for a part of the budget.
#[derive(Clone)]
pub(crate) struct Wish {
    pub budget: Budget,
    pub limit: Units,
    /// What the payer's account can spare.
    pub balance: Units,
    pub least: Units,
    pub most: Units,
    /// A grant below `most` is a whole number of calls at this price, counted from `least`.
    pub price: Units,
    /// It takes one of this many parts of what is free, or `least` if that is more.
    pub parts: Units,
    /// It is set aside besides the grant.
    pub relay_fee: Option<RelayFee>,
}

impl Wish {
    pub fn fee(&self) -> Units {
        self.relay_fee.map_or(0, |fee| fee.amount)
    }
}

pub(crate) enum Grant<T> {
    Given(T),
    Short(Shortage),
}

#[derive(Clone, Copy)]
pub(crate) struct Shortage {
    pub usage: Usage,
    /// Whether the account is what falls short, and not the budget.
    pub of_balance: bool,
    /// Whether enough is likely to come back from other sessions. Their owners have been asked.
    pub passing: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub spent: Units,
    /// All that can be taken, `spent` included.
    pub held: Units,
    /// The part of `held` that closing sessions would give back at once.
    pub returnable: Units,
    /// All that cannot be spent now: `spent`, and what sessions that have ended still hold.
    pub committed: Units,
}

/// What a budget covers.
pub(super) struct Account {
    usage: Usage,
    sessions: Vec<Stored>,
    contended: bool,
}

impl Records {
    pub async fn usage(&self, budget: &Budget) -> Result<Usage, StoreError> {
        let budget = budget.clone();
        self.read(move |db| Ok(db.account(&budget)?.usage)).await
    }

    /// Sets aside a first deposit, and flushes the session that `session_for` makes of it.
    pub async fn reserve_open(
        &self,
        wish: Wish,
        session_for: impl FnOnce(Units) -> Record + Send + 'static,
    ) -> Result<Grant<Stored>, StoreError> {
        self.write(move |db| {
            db.grant(&wish, db.account(&wish.budget)?, |deposit| {
                let record = Record { fee_pending: wish.fee(), ..session_for(deposit) };
                let budget = wish.budget.name.clone();
                let (number, owner) = (db.insert(&budget, &record)?, db.scope.owner.name.clone());
                let progress = Progress::default();
                Ok(Stored { number, budget, owner, wanted: false, record, progress })
            })
        })
        .await
    }

    /// Sets aside a top-up, and gives it with the session's record as it was flushed.
    ///
    /// Of two top-ups from the same total only one can land, so they share their reservation.
    pub async fn reserve_top_up(
        &self,
        wish: Wish,
        number: i64,
        mut record: Record,
    ) -> Result<Grant<(Units, Record)>, StoreError> {
        self.write(move |db| {
            let mut account = db.account(&wish.budget)?;
            account.sessions.retain(|session| session.number != number);
            let unused = record.reserved.saturating_sub(record.deposited) + record.fee_pending;
            account.usage.held = account.usage.held.saturating_sub(unused);
            db.grant(&wish, account, |amount| {
                record.reserved = record.reserved.max(record.deposited + amount);
                record.fee_pending = record.fee_pending.max(wish.fee());
                db.update(number, &record).map(|_| (amount, record))
            })
        })
        .await
    }
}

impl Db<'_> {
    pub(super) fn account(&self, budget: &Budget) -> rusqlite::Result<Account> {
        let (finished, contended_at) = self.totals(budget)?;
        let mut sessions = self.sessions("finished = 0 AND budget = ?2", &budget.name)?;
        sessions.retain(|session| session.record.asset == budget.asset);
        let mut usage = Usage {
            spent: finished,
            held: finished,
            returnable: sessions.iter().map(unused).sum(),
            committed: finished,
        };
        for Stored { record, progress, .. } in &sessions {
            let spent = record.spent(progress) + record.fees_paid;
            let held = record.held(progress) + record.fees_paid + record.fee_pending;
            usage.spent += spent;
            usage.held += held;
            usage.committed += match record.phase {
                Phase::Opening | Phase::Open => spent,
                _ => held,
            };
        }
        for transfer in self.transfers("budget = ?2", &budget.name)? {
            let units = if transfer.asset == budget.asset { transfer.transfer.value } else { 0 };
            usage.spent += if transfer.declined { 0 } else { units };
            usage.held += units;
            usage.committed += units;
        }
        Ok(Account { usage, sessions, contended: now() < contended_at + SHARING_SECONDS })
    }

    pub(super) fn grant<T>(
        &self,
        wish: &Wish,
        account: Account,
        take: impl FnOnce(Units) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Grant<T>> {
        let Account { usage, sessions, contended } = account;
        let leaving = sessions.iter().filter(|session| session.record.phase == Phase::Opening);
        let leaving =
            leaving.map(|session| session.record.reserved + session.record.fee_pending).sum();
        let limit = wish.limit.saturating_sub(wish.fee());
        let balance = wish.balance.saturating_sub(wish.fee());
        let in_budget = limit.saturating_sub(usage.held);
        let free = in_budget.min(balance.saturating_sub(leaving));
        if free >= wish.least {
            let share = (free / wish.parts.max(if contended { 2 } else { 1 })).max(wish.least);
            let whole_calls = share - (share - wish.least) % wish.price;
            return take(if share >= wish.most { wish.most } else { whole_calls })
                .map(Grant::Given);
        }
        let returnable: Units = sessions.iter().map(unused).sum();
        let in_budget = limit.saturating_sub(usage.held.saturating_sub(returnable));
        let of_balance = in_budget >= wish.least && balance < wish.least;
        let refunds: Units = sessions.iter().map(refund).sum();
        let in_account = balance.saturating_sub(leaving) + refunds;
        let passing = in_budget.min(in_account) >= wish.least;
        if passing {
            self.ask_back(&wish.budget, &sessions, wish.least - free)?;
        }
        Ok(Grant::Short(Shortage { usage, of_balance, passing }))
    }

    /// Asks one more session to close, an idle one first, unless enough are closing already.
    fn ask_back(&self, budget: &Budget, sessions: &[Stored], need: Units) -> rusqlite::Result<()> {
        let closing = sessions.iter().filter(|s| s.wanted || s.record.phase == Phase::Closing);
        let open = sessions.iter().filter(|s| s.record.phase == Phase::Open && !s.wanted);
        let best =
            open.filter(|s| unused(s) > 0).max_by_key(|s| (s.progress.open.is_empty(), unused(s)));
        let Some(session) = best.filter(|_| closing.map(unused).sum::<Units>() < need) else {
            return Ok(());
        };
        self.sql.execute("UPDATE sessions SET wanted = 1 WHERE number = ?", [session.number])?;
        let mark = "INSERT INTO budgets (chain, name, asset, contended) VALUES (?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET contended = excluded.contended";
        let values = params![self.scope.chain, budget.name, budget.asset.symbol(), now()];
        self.sql.execute(mark, values).map(drop)
    }

    /// Counts money whose own record is finished. A dead agent's budget needs no count.
    pub(super) fn add_spent(&self, name: &str, amount: Amount) -> rusqlite::Result<()> {
        if name != FOLDER_BUDGET && name != self.scope.owner.name {
            return Ok(());
        }
        let Amount { asset, units } = amount;
        let total = self.totals(&Budget { name: name.to_owned(), asset })?.0 + units;
        let set = "INSERT INTO budgets (chain, name, asset, spent) VALUES (?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET spent = excluded.spent";
        self.sql
            .execute(set, [&self.scope.chain, name, asset.symbol(), &total.to_string()])
            .map(drop)
    }

    fn totals(&self, budget: &Budget) -> rusqlite::Result<(Units, u64)> {
        let query =
            "SELECT spent, contended FROM budgets WHERE chain = ? AND name = ? AND asset = ?";
        let names = [&self.scope.chain, &budget.name, budget.asset.symbol()];
        let mut rows = self.rows(query, names, |row| Ok((parsed(row, 0)?, row.get(1)?)))?;
        Ok(rows.pop().unwrap_or_default())
    }
}

/// What a session may give back without waiting for a deadline.
fn unused(Stored { record, progress, .. }: &Stored) -> Units {
    match record.phase {
        Phase::Unconfirmed | Phase::Leaving => 0,
        Phase::Closing if record.sealed.is_some() => 0,
        _ => record.held(progress).saturating_sub(record.billed(progress)),
    }
}

/// What a session may give back to the account without waiting for a deadline.
fn refund(Stored { record, progress, .. }: &Stored) -> Units {
    match record.phase {
        Phase::Opening | Phase::Open | Phase::Closing => {
            record.reserved.saturating_sub(record.billed(progress))
        }
        _ => 0,
    }
}
