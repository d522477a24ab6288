//! Runs a sequence of jobs on all cores, and delivers their results in order.
//!
//! The caller works, and idle threads of the pool join in until something more urgent comes. There is no coordinator.
//! Each takes the next job, does it, and delivers whatever results are then due, so a result is usually delivered by
//! the core whose cache holds it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Engine, Running, guarded};
use crate::error::{Error, Result};
use crate::sys::loan::{Loan, lend};

/// A helper that gets no job in this time goes back to the pool. It is asked again when jobs move.
const HELPERS_PATIENCE: Duration = Duration::from_millis(10);

impl Engine {
    /// Calls `work` on each of `jobs` in parallel, and `deliver` on each result in order.
    ///
    /// `jobs` and `deliver` are each used by one thread at a time. The first error, in job order, ends the run.
    pub(crate) fn ordered<J: Send, T: Send>(
        &self,
        jobs: impl Iterator<Item = Result<J>> + Send,
        work: impl Fn(J) -> Result<T> + Sync,
        mut deliver: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let mut jobs = jobs.fuse();
        let Some(first) = guarded(|| jobs.next().transpose())? else { return Ok(()) };
        let Some(second) = guarded(|| jobs.next().transpose()).transpose() else {
            return guarded(|| deliver(work(first)?));
        };
        let pipeline = Pipeline {
            engine: self,
            jobs: Mutex::new(Some([Ok(first), second].into_iter().chain(jobs))),
            work,
            deliver: Mutex::new(deliver),
            results: Mutex::new(Results { waiting: VecDeque::new(), delivered: 0, delivering: false, failure: None }),
            room: Condvar::new(),
            helpers: AtomicUsize::new(0),
        };
        lend(&|loan| pipeline.help(loan), |loan| while pipeline.do_one(loan, None) {});
        pipeline.results.into_inner().failure.map_or(Ok(()), Err)
    }
}

struct Pipeline<'a, I, W, D, T> {
    engine: &'a Engine,
    /// `None` once it has ended or failed.
    jobs: Mutex<Option<I>>,
    work: W,
    deliver: Mutex<D>,
    results: Mutex<Results<T>>,
    room: Condvar,
    /// Those that are helping, or have been asked to.
    helpers: AtomicUsize,
}

struct Results<T> {
    /// A slot for each job that is taken and not yet delivered.
    waiting: VecDeque<Option<Result<T>>>,
    delivered: usize,
    delivering: bool,
    failure: Option<Error>,
}

impl<I, J, W, D, T> Pipeline<'_, I, W, D, T>
where
    I: Iterator<Item = Result<J>> + Send,
    W: Fn(J) -> Result<T> + Sync,
    D: FnMut(T) -> Result<()> + Send,
    T: Send,
{
    fn help(&self, loan: &Loan) {
        let running = Running::current();
        while self.do_one(loan, Some(HELPERS_PATIENCE)) && !running.as_ref().is_some_and(|it| it.should_yield()) {}
        self.helpers.fetch_sub(1, Relaxed);
    }

    /// Returns false if there was no job. Each job asks for one more helper, so short runs take few threads.
    fn do_one(&self, loan: &Loan, patience: Option<Duration>) -> bool {
        let Some((number, job)) = self.take(patience) else { return false };
        if self.helpers.load(Relaxed) + 1 < self.engine.budget.threads && self.engine.workers.has_room() {
            self.helpers.fetch_add(1, Relaxed);
            let loan = loan.clone();
            self.engine.workers.help(move || loan.call());
        }
        self.finish(number, job.and_then(|job| guarded(|| (self.work)(job))));
        true
    }

    fn take(&self, patience: Option<Duration>) -> Option<(usize, Result<J>)> {
        let mut jobs = match patience {
            Some(patience) => self.jobs.try_lock_for(patience)?,
            None => self.jobs.lock(),
        };
        let (mut results, window) = (self.results.lock(), self.engine.budget.pieces_in_flight());
        let is_full = |results: &mut Results<T>| results.failure.is_none() && results.waiting.len() >= window;
        match patience {
            Some(patience) if self.room.wait_while_for(&mut results, is_full, patience).timed_out() => return None,
            Some(_) => {}
            None => self.room.wait_while(&mut results, is_full),
        }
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
        if results.delivering {
            return;
        }
        results.delivering = true;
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
    use crate::engine::Budget;

    fn run(work: impl Fn(u64) -> Result<u64> + Sync) -> (Vec<u64>, Result<()>) {
        let mut delivered = Vec::new();
        let outcome = Engine::new(Budget::new(Some(1 << 30), Some(8))).ordered((0..500).map(Ok), work, |n| {
            delivered.push(n);
            Ok(())
        });
        (delivered, outcome)
    }

    #[test]
    fn results_keep_their_order() {
        let (delivered, outcome) = run(|n| {
            std::thread::sleep(Duration::from_micros(if n % 100 == 7 { 30_000 } else { n * 37 % 100 }));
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
