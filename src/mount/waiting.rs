//! Requests that take long. Each is answered from a thread of its own, so that it blocks nobody else, and at once
//! if its caller is told to die.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use fuser::{Errno, Request, RequestId};
use parking_lot::Mutex;

use crate::engine::workers;
use crate::error::Result;

/// Answering EINTR to any other signal would break `stat` in programs that merely have a timer.
const FATAL: [i32; 5] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGKILL, libc::SIGTERM];

struct Waiter {
    pid: u32,
    /// Whoever takes the reply, sends it.
    interrupt: Box<dyn FnOnce() + Send>,
}

#[derive(Clone, Default)]
pub(super) struct Waiting(Arc<Mutex<HashMap<RequestId, Waiter>>>);

impl Waiting {
    /// Runs `work` in the background. `finish` gets its outcome, and the reply unless `fail` has had it.
    pub(super) fn answer<R: Send + 'static, T>(
        &self,
        request: &Request,
        reply: R,
        fail: fn(R, Errno),
        work: impl FnOnce() -> Result<T> + Send + 'static,
        finish: impl FnOnce(Result<T>, Option<R>) + Send + 'static,
    ) {
        let (id, reply) = (request.request_id(), Arc::new(Mutex::new(Some(reply))));
        // If the thread cannot start, the last strong reference goes with it, and a dropped reply is EIO.
        let shared = Arc::downgrade(&reply);
        let interrupt = Box::new(move || {
            if let Some(reply) = shared.upgrade().and_then(|reply| reply.lock().take()) {
                fail(reply, Errno::EINTR);
            }
        });
        self.0.lock().insert(id, Waiter { pid: request.pid(), interrupt });
        let waiting = self.clone();
        workers::spawn(move || {
            let outcome = workers::guarded(work);
            waiting.0.lock().remove(&id);
            let reply = reply.lock().take();
            finish(outcome, reply);
        });
    }

    /// EAGAIN has this called again, in case a fatal signal follows a harmless one.
    pub(super) fn interrupt(&self, id: RequestId) -> Result<(), Errno> {
        let pid = self.0.lock().get(&id).map(|waiter| waiter.pid);
        let waiter = pid.filter(|pid| is_dying(*pid)).and_then(|_| self.0.lock().remove(&id)).ok_or(Errno::EAGAIN)?;
        (waiter.interrupt)();
        Ok(())
    }
}

fn is_dying(pid: u32) -> bool {
    // A process in another namespace cannot be asked, and must not be left unkillable.
    let Ok(status) = fs::read_to_string(format!("/proc/{pid}/status")) else { return true };
    let masks = status.lines().filter_map(|line| line.strip_prefix("SigPnd:").or(line.strip_prefix("ShdPnd:")));
    let pending = masks.filter_map(|mask| u64::from_str_radix(mask.trim(), 16).ok()).fold(0, |all, mask| all | mask);
    FATAL.iter().any(|signal| pending & 1 << (signal - 1) != 0)
}
