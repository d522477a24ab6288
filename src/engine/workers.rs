//! Runs a sequence of jobs on all cores, and delivers their results in order.
//!
//! There is no coordinator thread. Each worker takes the next job, does it, and delivers whatever results are
//! then due, so a result is usually delivered by the core whose cache holds it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, Scope};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::engine;
use crate::error::{Error, ErrorKind, Result};

/// Turns a panic into an error, so that a bug fails one request and not the mount.
pub(crate) fn guarded<T>(run: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(ErrorKind::Internal, format_args!("internal error: {}", message.unwrap_or("a panic"))))
    })
}

/// Runs `work` in the background. If no thread can be had it is dropped, and with it any reply that it owes.
pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) {
    if let Err(error) = thread::Builder::new().spawn(work) {
        log::error!("cannot start a thread: {error}");
    }
}

/// Calls `work` on each of `jobs` in parallel, and `deliver` on each result in order.
///
/// `jobs` and `deliver` are each used by one thread at a time. The first error, in job order, ends the run.
pub(crate) fn ordered<J: Send, T: Send>(
    jobs: impl Iterator<Item = Result<J>> + Send,
    work: impl Fn(J) -> Result<T> + Sync,
    mut deliver: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let mut jobs = jobs.fuse();
    let Some(first) = guarded(|| jobs.next().transpose())? else { return Ok(()) };
    let Some(second) = guarded(|| jobs.next().transpose()).transpose() else {
        return guarded(|| deliver(work(first)?));
    };
    let budget = engine::budget();
    let run = Run {
        jobs: Mutex::new(Some([Ok(first), second].into_iter().chain(jobs))),
        work,
        deliver: Mutex::new(deliver),
        // Deep enough that one worker can go on while another inflates a block.
        window: (8 * budget.threads).min(budget.scratch >> 21).max(budget.threads + 1),
        results: Mutex::new(Results { waiting: VecDeque::new(), delivered: 0, delivering: false, failure: None }),
        room: Condvar::new(),
    };
    thread::scope(|scope| run.serve(scope, budget.threads - 1));
    run.results.into_inner().failure.map_or(Ok(()), Err)
}

struct Run<I, W, D, T> {
    /// `None` once it has ended or failed.
    jobs: Mutex<Option<I>>,
    work: W,
    deliver: Mutex<D>,
    window: usize,
    results: Mutex<Results<T>>,
    room: Condvar,
}

struct Results<T> {
    /// A slot for each job that is taken and not yet delivered.
    waiting: VecDeque<Option<Result<T>>>,
    delivered: usize,
    delivering: bool,
    failure: Option<Error>,
}

impl<I, J, W, D, T> Run<I, W, D, T>
where
    I: Iterator<Item = Result<J>> + Send,
    W: Fn(J) -> Result<T> + Sync,
    D: FnMut(T) -> Result<()> + Send,
    T: Send,
{
    /// Works until the jobs end. Each worker starts the next, so short runs start few threads.
    fn serve<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, mut helpers: usize) {
        while let Some((number, job)) = self.take() {
            if let Some(rest) = std::mem::take(&mut helpers).checked_sub(1) {
                // Without the thread, the work is only slower.
                drop(thread::Builder::new().spawn_scoped(scope, move || self.serve(scope, rest)));
            }
            self.finish(number, job.and_then(|job| guarded(|| (self.work)(job))));
        }
    }

    fn take(&self) -> Option<(usize, Result<J>)> {
        let mut jobs = self.jobs.lock();
        let mut results = self.results.lock();
        self.room.wait_while(&mut results, |results| results.failure.is_none() && results.waiting.len() >= self.window);
        if results.failure.is_some() {
            return None;
        }
        let source = jobs.as_mut()?;
        let job = MutexGuard::unlocked(&mut results, || guarded(|| source.next().transpose()).transpose());
        if !matches!(job, Some(Ok(_))) {
            *jobs = None;
        }
        let job = job?;
        results.waiting.push_back(None);
        Some((results.delivered + results.waiting.len() - 1, job))
    }

    fn finish(&self, number: usize, result: Result<T>) {
        let mut results = self.results.lock();
        let slot = number - results.delivered;
        results.waiting[slot] = Some(result);
        if std::mem::replace(&mut results.delivering, true) {
            return;
        }
        while results.failure.is_none()
            && let Some(due) = results.waiting.front_mut().and_then(Option::take)
        {
            let outcome = MutexGuard::unlocked(&mut results, || guarded(|| (self.deliver.lock())(due?)));
            results.waiting.pop_front();
            results.delivered += 1;
            results.failure = outcome.err();
            self.room.notify_all();
        }
        results.delivering = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(work: impl Fn(u64) -> Result<u64> + Sync) -> (Vec<u64>, Result<()>) {
        let mut delivered = Vec::new();
        let outcome = ordered((0..500).map(Ok), work, |n| {
            delivered.push(n);
            Ok(())
        });
        (delivered, outcome)
    }

    #[test]
    fn results_keep_their_order() {
        let (delivered, outcome) = run(|n| {
            thread::sleep(std::time::Duration::from_micros(n * 37 % 100));
            Ok(n)
        });
        assert!(outcome.is_ok());
        assert_eq!(delivered, (0..500).collect::<Vec<_>>());
    }

    #[test]
    fn the_earliest_error_follows_exactly_the_results_before_it() {
        let (delivered, outcome) = run(|n| if n >= 123 { Err(Error::data(n)) } else { Ok(n) });
        assert_eq!(outcome.unwrap_err().to_string(), "123");
        assert_eq!(delivered, (0..123).collect::<Vec<_>>());
    }

    #[test]
    fn a_panic_is_an_error() {
        let (delivered, outcome) = run(|n| if n == 9 { panic!("boom") } else { Ok(n) });
        assert_eq!(outcome.unwrap_err().to_string(), "internal error: boom");
        assert_eq!(delivered.len(), 9);
    }
}
