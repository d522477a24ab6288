//! Requests that may take long. Each is answered when its work is done, or at once if its caller is told to die.

use std::collections::HashMap;
use std::sync::Arc;

use fuser::{Errno, Request, RequestId};
use parking_lot::Mutex;

use crate::engine::Answer;
use crate::error::Result;
use crate::sys::signals::is_dying;

struct Waiter {
    pid: u32,
    interrupt: Box<dyn FnOnce() + Send>,
}

#[derive(Clone, Default)]
pub(super) struct Waiting(Arc<Mutex<HashMap<RequestId, Waiter>>>);

impl Waiting {
    /// `finish` gets the outcome, and the reply unless `fail` has had it.
    pub(super) fn answer<R: Send + 'static, T: 'static>(
        &self,
        request: &Request,
        reply: R,
        fail: fn(R, Errno),
        finish: impl FnOnce(Result<T>, Option<R>) + Send + 'static,
    ) -> Answer<T> {
        // Whoever takes the reply, sends it.
        let (id, reply) = (request.request_id(), Arc::new(Mutex::new(Some(reply))));
        let (waiting, same_reply) = (self.clone(), Arc::clone(&reply));
        let answer = Answer::new(move |outcome| {
            waiting.0.lock().remove(&id);
            let reply = same_reply.lock().take();
            finish(outcome, reply);
        });
        let cancel = answer.canceller();
        let interrupt = Box::new(move || {
            if let Some(reply) = reply.lock().take() {
                fail(reply, Errno::EINTR);
            }
            cancel();
        });
        self.0.lock().insert(id, Waiter { pid: request.pid(), interrupt });
        answer
    }

    /// Answering EINTR to a harmless signal would break `stat` in programs that merely have a timer. EAGAIN has this
    /// called again, in case a fatal one follows.
    pub(super) fn interrupt(&self, id: RequestId) -> Result<(), Errno> {
        let pid = self.0.lock().get(&id).map(|waiter| waiter.pid);
        if !pid.is_some_and(is_dying) {
            return Err(Errno::EAGAIN);
        }
        let waiter = self.0.lock().remove(&id).ok_or(Errno::EAGAIN)?;
        (waiter.interrupt)();
        Ok(())
    }
}
