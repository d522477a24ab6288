//! The way back to whoever has asked for something that takes time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Error, ErrorKind, Result};

/// It is sent exactly once: if it is dropped, then as an error. So nobody waits for ever.
pub(crate) struct Answer<T> {
    is_wanted: Arc<AtomicBool>,
    receive: Option<Box<dyn FnOnce(Result<T>) + Send>>,
}

impl<T: 'static> Answer<T> {
    pub(crate) fn new(receive: impl FnOnce(Result<T>) + Send + 'static) -> Self {
        Self { is_wanted: Arc::new(AtomicBool::new(true)), receive: Some(Box::new(receive)) }
    }

    /// Returns a way to say that the asker has gone, so that work for the answer can stop.
    pub(crate) fn canceller(&self) -> impl FnOnce() + Send + use<T> {
        let is_wanted = Arc::clone(&self.is_wanted);
        move || is_wanted.store(false, Relaxed)
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    pub(crate) fn send(mut self, outcome: Result<T>) {
        if let Some(receive) = self.receive.take() {
            receive(outcome);
        }
    }

    /// An answer to a step on the way to this one. `then` takes it from there.
    pub(crate) fn after<U>(self, then: impl FnOnce(Result<U>, Self) + Send + 'static) -> Answer<U> {
        Answer { is_wanted: Arc::clone(&self.is_wanted), receive: Some(Box::new(|outcome| then(outcome, self))) }
    }
}

impl<T> Drop for Answer<T> {
    fn drop(&mut self) {
        if let Some(receive) = self.receive.take() {
            receive(Err(Error::new(ErrorKind::Internal, "the work was abandoned")));
        }
    }
}
