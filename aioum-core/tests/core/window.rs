//! Several sessions with one operator, against its one window.

use aioum_core::{
    node::Refusal,
    payer::{Event, Failure, Progress, Session, Shortfall, TryResult, Wait, Window},
    *,
};

use crate::{pair::*, sessions::*};

#[test]
fn one_window_counts_the_calls_of_every_session_whatever_their_price() {
    let mut window = Window::default();
    let [mut cheap, mut dear] = [PRICE, 50 * PRICE].map(funded);
    (0..3).for_each(|n| issue(&mut cheap, &mut window, n).unwrap());
    issue(&mut dear, &mut window, 3).unwrap();
    assert_eq!(issue(&mut dear, &mut window, 4), Err(Wait::WindowFull));

    // A failed call leaves a voucher that only its own session can use, and a lost one none.
    end_call(&mut cheap, 0, Outcome::Failed, false);
    window.observe(&cheap);
    assert_eq!(issue(&mut dear, &mut window, 4), Err(Wait::WindowFull));
    issue(&mut cheap, &mut window, 5).unwrap();
    end_call(&mut cheap, 1, Outcome::Ok, true);
    window.observe(&cheap);
    assert_eq!(issue(&mut dear, &mut window, 4), Err(Wait::WindowFull));

    end_call(&mut cheap, 2, Outcome::Ok, false);
    window.observe(&cheap);
    assert_eq!(issue(&mut dear, &mut window, 4), Ok(()));
    assert_eq!(window.in_use(), 4);
}

#[test]
fn room_goes_to_the_session_that_has_waited_longest() {
    let mut window = Window::default();
    let [mut busy, mut other] = [PRICE, 2 * PRICE].map(funded);
    (0..4).for_each(|n| issue(&mut busy, &mut window, n).unwrap());
    assert_eq!(issue(&mut other, &mut window, 4), Err(Wait::WindowFull));
    end_call(&mut busy, 0, Outcome::Ok, false);
    window.observe(&busy);
    assert_eq!(issue(&mut busy, &mut window, 5), Err(Wait::WindowFull));
    assert_eq!(issue(&mut other, &mut window, 4), Ok(()));
}

#[test]
fn only_what_no_honest_node_could_take_is_theft() {
    let tally = Tally { paid: 50, lost: 1, signed: 55 };
    let judged = |taken, unanswered| {
        let Shortfall { units, is_theft } = tally.shortfall(taken, unanswered);
        (units, is_theft)
    };
    assert_eq!(judged(50, 0), (0, false));
    assert_eq!(judged(53, 2), (3, false));
    assert_eq!(judged(54, 2), (4, true));
    assert_eq!(judged(90, 0), (1, false), "the tally is from a backup");
}

#[test]
fn a_node_that_says_underpaid_is_blamed_only_if_no_write_can_be_lost() {
    let score = |mut session: Session| {
        session.handle(Event::Funded(opened(session.record())), NOW);
        issue(&mut session, &mut Window::default(), 0).unwrap();
        next(&mut session);
        let refusal = Refusal::Underpaid { required: 2 * PRICE, offered: PRICE };
        let refused = TryResult::Failed(Failure::Refused(402, refusal.into()));
        session.handle(Event::Tried(call(0).id, Operation::Call, refused), NOW);
        assert!(session.is_retired());
        session.progress().experience.score()
    };
    let stored = funded(PRICE).record().clone();
    let inherited = Session::inherit(&domain(), stored, Progress::default(), LIMITS, NOW).unwrap();
    assert_eq!(score(inherited), None);
    assert_eq!(score(funded(PRICE)), Some(0));
}
