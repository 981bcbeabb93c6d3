//! An x402 payment that has left, and has bought no answer yet.

use tokio::time::Instant;

use crate::{
    keeping::{Fallback, Late, REPEAT_TIME},
    store::ExactPayment,
};

/// Unless it is [spent](Self::spent), dropping it leaves the payment for a repeat of its request.
/// The repeat then pays under the same nonce, which the token accepts once.
pub(super) struct Unserved {
    fallback: Fallback,
    payment: Option<Box<ExactPayment>>,
    /// Set by its first failure, so that a request which is made again and again does not stick.
    until: Option<Instant>,
}

impl Unserved {
    pub fn new(fallback: Fallback, payment: Box<ExactPayment>, until: Option<Instant>) -> Self {
        Self { fallback, payment: Some(payment), until }
    }

    pub fn payment(&self) -> &ExactPayment {
        self.payment.as_ref().expect("it is there until the end")
    }

    pub fn replace(&mut self, payment: ExactPayment) {
        self.payment = Some(payment.into());
    }

    /// The seller has failed it, so it would only give that failure again for the same signature.
    pub fn decline(&mut self) {
        self.payment.iter_mut().for_each(|payment| payment.record.declined = true);
    }

    /// No repeat needs it: it bought its answer, or can never be used.
    pub fn spent(mut self) {
        self.payment = None;
    }

    /// For a payment whose response has begun: only a failure of that leaves it for a repeat.
    pub fn if_lost(mut self) -> impl FnOnce() + Send + Sync + use<> {
        let (fallback, payment) = (self.fallback.clone(), self.payment.take());
        let until = self.until;
        move || drop(Self { fallback, payment, until })
    }
}

impl Drop for Unserved {
    fn drop(&mut self) {
        if let Some(payment) = self.payment.take() {
            let until = self.until.unwrap_or_else(|| Instant::now() + REPEAT_TIME);
            if Instant::now() < until {
                self.fallback.clone().hold(Late::Unserved(payment, until));
            }
        }
    }
}
