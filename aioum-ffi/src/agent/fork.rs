//! Makes `fork` safe: a child inherits no open store, and no lock that another thread was holding.

#![allow(unsafe_code, reason = "pthread_atfork is a C function")]

use std::{any::Any, cell::Cell, sync::Once};

thread_local! {
    static HELD: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) };
}

pub(super) fn watch() {
    static REGISTERED: Once = Once::new();
    // SAFETY: the handlers stay valid, since the library is never unloaded.
    REGISTERED.call_once(|| unsafe {
        libc::pthread_atfork(Some(before), Some(after), Some(after));
    });
}

extern "C" fn before() {
    // The stores come first, since their running jobs may log.
    let held = (aioum_sql::suspend(), super::process::current(), super::log::queue());
    let _ = HELD.try_with(|slot| slot.set(Some(Box::new(held))));
}

extern "C" fn after() {
    drop(HELD.try_with(Cell::take));
}
