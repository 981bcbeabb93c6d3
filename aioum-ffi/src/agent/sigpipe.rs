//! Keeps a server that hangs up from killing the host.
//!
//! hyper sends with `writev`, which raises SIGPIPE on a closed connection. Rust and Python programs
//! ignore that signal, and C and Swift programs die of it. Apple's sockets are made not to raise it.

#![allow(unsafe_code, reason = "signal masks are C functions")]

use std::{marker::PhantomData, mem, ptr};

use libc::{SIG_BLOCK, SIG_UNBLOCK, SIGPIPE, sigset_t};

/// While this lives, the thread that made it gets no SIGPIPE. The process's handler is left alone.
pub(super) struct Muted(PhantomData<*const ()>);

/// `None` if the host has blocked the signal itself.
pub(super) fn mute() -> Option<Muted> {
    // SAFETY: a set is plain data, and both pointers are valid.
    let was_blocked = unsafe {
        let mut before = mem::zeroed();
        libc::pthread_sigmask(SIG_BLOCK, &only_sigpipe(), &mut before);
        libc::sigismember(&before, SIGPIPE) == 1
    };
    (!was_blocked).then(|| Muted(PhantomData))
}

impl Drop for Muted {
    fn drop(&mut self) {
        let set = only_sigpipe();
        // SAFETY: the pointers are valid, or null where that is allowed. Zeros are a time of zero.
        unsafe {
            libc::sigtimedwait(&set, ptr::null_mut(), &mem::zeroed());
            libc::pthread_sigmask(SIG_UNBLOCK, &set, ptr::null_mut());
        }
    }
}

fn only_sigpipe() -> sigset_t {
    // SAFETY: a set is plain data, and the pointer is valid.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, SIGPIPE);
        set
    }
}
