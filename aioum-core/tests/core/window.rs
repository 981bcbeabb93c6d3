//! Several sessions with one operator, against its one window.

use aioum_core::*;

use crate::pair::*;

const SIZE: Units = 4;

fn payer(number: u8) -> Payer {
    let price = PRICE * Units::from(number);
    Payer::new(PayerConfig {
        session_id: SessionId(U256::from(number)),
        price,
        deposited: Units::MAX,
        window: SIZE * price,
        ..Pair::new(true).payer.config().clone()
    })
}

/// Ends a payer's oldest open call. `delivered` says whether its response comes with the receipt.
fn end_call(payer: &mut Payer, outcome: Outcome, delivered: bool) {
    let Some(call) = payer.open_calls().next() else { return };
    let PayerConfig { session_id, price, .. } = *payer.config();
    let receipt = Receipt { session_id, call, response_hash: B256::ZERO, outcome, price, time: 0 };
    let signed = SignedReceipt::sign_batch(&key(2), &domain(), &[receipt]).remove(0);
    payer.receive(call, &signed, delivered.then_some(B256::ZERO)).unwrap();
}

#[test]
fn no_schedule_lets_an_operator_take_more_than_one_window() {
    let mut most = 0;
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut window, mut payers) = (Window::default(), [1, 2, 3].map(payer));
        let mut stolen = 0;
        for step in 0..100 {
            let chosen = &mut payers[rng.usize(..3)];
            match rng.u8(..20) {
                0..10 => _ = window.issue(chosen, call(step)),
                10..15 => end_call(chosen, Outcome::Ok, true),
                15..17 => end_call(chosen, Outcome::Failed, true),
                17 => end_call(chosen, Outcome::Ok, false),
                18 => _ = window.stop_waiting(chosen.config().session_id),
                _ => {
                    let PayerConfig { session_id, price, .. } = *chosen.config();
                    let calls = (chosen.tally().signed - chosen.tally().paid) / price;
                    stolen += calls;
                    window.settle(session_id, calls);
                    window.stop_waiting(session_id);
                    *chosen = payer(4 + step);
                }
            }
            window.observe(chosen);
            let at_risk = |p: &Payer| (p.tally().signed - p.tally().paid) / p.config().price;
            most = most.max(stolen + payers.iter().map(at_risk).sum::<Units>());
            assert!(most <= SIZE, "seed {seed}, step {step}");
        }
    }
    assert_eq!(most, SIZE);
}

#[test]
fn room_goes_to_the_session_that_has_waited_longest() {
    let (mut window, [mut busy, mut other]) = (Window::default(), [1, 2].map(payer));
    (0..4).for_each(|n| window.issue(&mut busy, call(n)).unwrap());
    assert_eq!(window.issue(&mut other, call(4)), Err(Hold::WindowFull));
    end_call(&mut busy, Outcome::Ok, true);
    window.observe(&busy);
    assert_eq!(window.issue(&mut busy, call(5)), Err(Hold::WindowFull));
    assert_eq!(window.issue(&mut other, call(4)), Ok(()));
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
