//! A bounded pool of threads, and the order in which it runs tasks.
//!
//! A task runs a step at a time. Reads go before lookups, though lookups keep half of the time, and prefetching
//! gets what is left. Tasks of one priority take turns, and a task starts only if the memory that it declares fits.
//!
//! A step that waits for a stalled source, or that simply does not end, is *overdue*. It no longer counts against the
//! pool's width, so a spare thread can take its place. Nothing more is started on a stalled file, and one filesystem
//! cannot take all the spare threads.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Answer, guarded};
use crate::error::Result;

/// Long against the cost of inflating a scan's blocks again, short against a person's patience.
const SLICE: Duration = Duration::from_millis(100);
/// What prefetching keeps when anything else is waiting.
const SHORT_SLICE: Duration = Duration::from_millis(20);
/// One read that takes this long has stalled.
const STALLED: Duration = Duration::from_millis(250);
const OVERDUE: Duration = Duration::from_millis(500);
/// How often tasks that cannot start are looked at again, if nothing happens meanwhile.
const RECHECK: Duration = Duration::from_millis(50);
/// Threads beyond the width.
const SPARE_THREADS: usize = 12;
/// Spare threads that only reads may take.
const RESERVED_THREADS: usize = 2;
const SWEPT_FILES: usize = 64;

/// The most urgent comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    Read,
    Lookup,
    Prefetch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SourceId {
    pub(crate) device: u64,
    pub(crate) file: u64,
}

/// What a task needs in order to run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// The file that it will read first.
    pub(crate) source: Option<SourceId>,
    /// During a step.
    pub(crate) running_memory: usize,
    /// Between steps.
    pub(crate) paused_memory: usize,
    /// No other task that is exclusive on the same file may run beside it.
    pub(crate) is_exclusive: bool,
    /// Where in that file it starts, in any unit. Exclusive tasks run in sweeps from low to high, since a stream can only
    /// be decoded forwards.
    pub(crate) position: u64,
    /// It only speeds up a task that is running, so it gives way to any that is not.
    pub(crate) is_helper: bool,
    pub(crate) not_before: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Done,
    Again,
}

pub(crate) trait Task: Send {
    /// It may change while the task waits. It is asked under the scheduler's lock.
    fn priority(&self) -> Priority;

    /// Works until it is done or [should yield](Running::should_yield). A task that nobody waits for is done at once.
    fn step(&mut self, running: &Running) -> Step;
}

struct Queued {
    task: Box<dyn Task>,
    needs: Needs,
    is_paused: bool,
}

/// A step that is under way.
pub(crate) struct Running {
    pool: Weak<Pool>,
    priority: Priority,
    needs: Needs,
    since: Instant,
    reading: Mutex<Option<(SourceId, Instant)>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Running>>> = const { RefCell::new(None) };
}

/// Tells the scheduler, if this is one of its threads, that `read` waits for `source`.
pub(crate) fn while_reading<T>(source: SourceId, read: impl FnOnce() -> T) -> T {
    let note = |reading| {
        CURRENT.with_borrow(|current| {
            if let Some(running) = current {
                *running.reading.lock() = reading;
            }
        });
    };
    note(Some((source, Instant::now())));
    let outcome = read();
    note(None);
    outcome
}

impl Running {
    /// The step that this thread is running.
    pub(super) fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Whether to end the step, because a task that could run in its place has waited long enough.
    pub(crate) fn should_yield(&self) -> bool {
        let Some(pool) = self.pool.upgrade() else { return false };
        let state = pool.state.lock();
        if state.queue.is_empty() {
            return false;
        }
        let (mut load, elapsed) = (state.load(), self.since.elapsed());
        let slice = match self.priority {
            _ if self.needs.is_helper => Duration::ZERO,
            Priority::Prefetch => SHORT_SLICE,
            Priority::Read | Priority::Lookup => SLICE,
        };
        load.running_memory = load.running_memory.saturating_sub(self.needs.running_memory);
        state.queue.iter().filter(|queued| !queued.needs.is_helper).any(|queued| {
            let priority = queued.task.priority();
            let is_due = elapsed >= slice && priority <= self.priority.max(Priority::Lookup);
            is_due && pool.admits(&load, queued, priority)
        })
    }
}

/// What the running and paused tasks hold.
#[derive(Default)]
struct Load {
    /// Running tasks that are not overdue, and their memory.
    active: usize,
    running_memory: usize,
    paused_memory: usize,
    threads: usize,
    stalled: Vec<SourceId>,
    exclusive: Vec<SourceId>,
}

impl Load {
    /// Whether the file has stalled, or so many on its filesystem that the rest are likely to.
    fn is_stalled(&self, source: SourceId) -> bool {
        let nearby = self.stalled.iter().filter(|stalled| stalled.device == source.device).count();
        self.stalled.contains(&source) || nearby >= SPARE_THREADS / 3
    }
}

#[derive(Default)]
struct State {
    queue: VecDeque<Queued>,
    running: Vec<Arc<Running>>,
    paused_memory: usize,
    threads: usize,
    idle_threads: usize,
    /// Those of them that will look at the queue again by themselves.
    watchers: usize,
    /// The seconds that lookups may run before reads that are waiting. Reads earn them, and lookups spend them.
    lookup_credit: f64,
    /// The latest exclusive task of each of the last few files.
    sweeps: VecDeque<Needs>,
    is_closed: bool,
}

impl State {
    /// The place in the queue of the task that should go in place of the one at `first`, which may be that one.
    fn next_in_sweep(&self, first: usize, priority: Priority) -> usize {
        let Needs { source, is_exclusive: true, .. } = self.queue[first].needs else { return first };
        let reached = self.sweeps.iter().find(|last| last.source == source).map_or(0, |last| last.position);
        let is_rival = |queued: &Queued| {
            queued.needs.is_exclusive && queued.needs.source == source && queued.task.priority() == priority
        };
        let rivals = self.queue.iter().enumerate().filter(|(_, queued)| is_rival(queued));
        rivals
            .min_by_key(|(_, queued)| (queued.needs.position <= reached, queued.needs.position))
            .map_or(first, |(at, _)| at)
    }

    fn note_sweep(&mut self, needs: Needs) {
        self.sweeps.retain(|last| last.source != needs.source);
        self.sweeps.push_front(needs);
        self.sweeps.truncate(SWEPT_FILES);
    }

    fn load(&self) -> Load {
        let mut load = Load { paused_memory: self.paused_memory, threads: self.running.len(), ..Load::default() };
        let now = Instant::now();
        for running in &self.running {
            if running.needs.is_exclusive {
                load.exclusive.extend(running.needs.source);
            }
            match *running.reading.lock() {
                Some((source, since)) if now - since > STALLED => load.stalled.push(source),
                _ if now - running.since > OVERDUE => {}
                _ => {
                    load.active += 1;
                    load.running_memory += running.needs.running_memory;
                }
            }
        }
        // What waits for a stalled filesystem must not keep others from starting.
        if !load.stalled.is_empty() {
            let is_held_up =
                |queued: &&Queued| queued.is_paused && queued.needs.source.is_some_and(|it| load.is_stalled(it));
            load.paused_memory -=
                self.queue.iter().filter(is_held_up).map(|queued| queued.needs.paused_memory).sum::<usize>();
        }
        load
    }
}

struct Pool {
    width: usize,
    running_memory: usize,
    paused_memory: usize,
    state: Mutex<State>,
    wake: Condvar,
}

impl Pool {
    fn most_threads(&self) -> usize {
        self.width + SPARE_THREADS
    }

    /// Whether the task could start if a core were free.
    fn admits(&self, load: &Load, queued: &Queued, priority: Priority) -> bool {
        let needs = &queued.needs;
        let fits = |held: usize, more: usize, limit: usize| more == 0 || held == 0 || held + more <= limit;
        let may_pause = queued.is_paused
            || priority == Priority::Read
            || fits(load.paused_memory, needs.paused_memory, self.paused_memory);
        let has_thread = priority == Priority::Read || load.threads + RESERVED_THREADS < self.most_threads();
        let is_free = |source: SourceId| {
            let is_taken = needs.is_exclusive && load.exclusive.contains(&source);
            !is_taken && !load.is_stalled(source)
        };
        fits(load.running_memory, needs.running_memory, self.running_memory)
            && may_pause
            && has_thread
            && needs.source.is_none_or(is_free)
            && needs.not_before.is_none_or(|time| time <= Instant::now())
    }

    /// The place in the queue, and the priority, of the task to start now.
    fn choose(&self, state: &State) -> Option<(usize, Priority)> {
        let load = state.load();
        if load.active >= self.width {
            return None;
        }
        let rank = |priority: Priority, is_helper: bool| match (priority, is_helper) {
            (Priority::Lookup, false) if state.lookup_credit > 0.0 => 0,
            (Priority::Read, false) => 1,
            (Priority::Lookup, false) => 2,
            (Priority::Read | Priority::Lookup, true) => 3,
            (Priority::Prefetch, _) => 4,
        };
        let candidates = state.queue.iter().enumerate().filter_map(|(at, queued)| {
            let priority = queued.task.priority();
            self.admits(&load, queued, priority).then(|| (rank(priority, queued.needs.is_helper), at, priority))
        });
        let (_, at, priority) = candidates.min()?;
        Some((state.next_in_sweep(at, priority), priority))
    }

    /// Sees to it that some thread looks at the queue.
    fn alert(self: &Arc<Self>, state: &mut State) {
        if state.watchers > 0 && state.load().active >= self.width {
            return;
        }
        if state.idle_threads > 0 {
            self.wake.notify_one();
        } else if state.threads < self.most_threads() {
            let pool = Arc::clone(self);
            match thread::Builder::new().name("worker".to_owned()).spawn(move || pool.serve()) {
                Ok(_) => {
                    state.threads += 1;
                    state.idle_threads += 1;
                }
                Err(error) => log::error!("cannot start a thread: {error}"),
            }
        }
    }

    fn serve(self: Arc<Self>) {
        let mut state = self.state.lock();
        while !state.is_closed {
            match self.choose(&state) {
                Some((at, priority)) => self.run(&mut state, at, priority),
                None if state.queue.is_empty() => self.wake.wait(&mut state),
                None => {
                    state.watchers += 1;
                    self.wake.wait_for(&mut state, RECHECK);
                    state.watchers -= 1;
                }
            }
        }
    }

    fn run(self: &Arc<Self>, state: &mut MutexGuard<'_, State>, at: usize, priority: Priority) {
        let Some(Queued { mut task, needs, is_paused }) = state.queue.remove(at) else { return };
        let pool = Arc::downgrade(self);
        let running = Arc::new(Running { pool, priority, needs, since: Instant::now(), reading: Mutex::new(None) });
        state.running.push(Arc::clone(&running));
        state.idle_threads -= 1;
        if needs.is_exclusive {
            state.note_sweep(needs);
        }
        if is_paused {
            state.paused_memory -= needs.paused_memory;
        }
        if !state.queue.is_empty() {
            self.alert(state);
        }
        let unfinished = MutexGuard::unlocked(state, || {
            CURRENT.set(Some(Arc::clone(&running)));
            let unfinished = guarded(|| Ok((task.step(&running) == Step::Again).then_some(task)));
            CURRENT.set(None);
            unfinished.unwrap_or(None)
        });
        state.running.retain(|other| !Arc::ptr_eq(other, &running));
        state.idle_threads += 1;
        let (spent, most) = (running.since.elapsed().as_secs_f64(), SLICE.as_secs_f64());
        let earned = match priority {
            Priority::Read => spent,
            Priority::Lookup => -spent,
            Priority::Prefetch => 0.0,
        };
        state.lookup_credit = (state.lookup_credit + earned).clamp(-most, most);
        if let Some(task) = unfinished {
            state.paused_memory += needs.paused_memory;
            state.queue.push_back(Queued { task, needs, is_paused: true });
        }
    }
}

pub(crate) struct Scheduler(Arc<Pool>);

impl Scheduler {
    /// It runs `width` tasks at a time, within these amounts of memory.
    pub(super) fn new(width: usize, running_memory: usize, paused_memory: usize) -> Self {
        Self(Arc::new(Pool { width, running_memory, paused_memory, state: Mutex::default(), wake: Condvar::new() }))
    }

    /// If no thread at all can be had, the task is dropped, and with it any answer that it owes.
    pub(crate) fn submit(&self, needs: Needs, task: impl Task + 'static) {
        let mut state = self.0.state.lock();
        state.queue.push_back(Queued { task: Box::new(task), needs, is_paused: false });
        self.0.alert(&mut state);
        if state.threads == 0 {
            let dropped = state.queue.pop_back();
            drop(state);
            drop(dropped);
        }
    }

    /// Runs `work` in one step.
    pub(crate) fn spawn(&self, priority: Priority, needs: Needs, work: impl FnOnce() + Send + 'static) {
        self.submit(needs, Once(priority, Some(work)));
    }

    /// Sends `answer` the outcome of `work`, unless it is no longer wanted when its turn comes.
    pub(crate) fn answer<T: 'static>(
        &self,
        needs: Needs,
        answer: Answer<T>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) {
        self.spawn(Priority::Lookup, needs, move || {
            if answer.is_wanted() {
                answer.send(guarded(work));
            }
        });
    }

    /// Runs `work`, which speeds up what this thread is doing, when nothing more urgent is waiting.
    pub(crate) fn help(&self, work: impl FnOnce() + Send + 'static) {
        let current = Running::current();
        let source = current.as_ref().and_then(|running| running.needs.source);
        let needs = Needs { source, is_helper: true, ..Needs::default() };
        self.spawn(current.map_or(Priority::Read, |running| running.priority), needs, work);
    }

    /// Whether a task would start at once.
    pub(crate) fn has_room(&self) -> bool {
        let state = self.0.state.lock();
        let load = state.load();
        let could_start = |queued: &&Queued| self.0.admits(&load, queued, queued.task.priority());
        load.active < self.0.width && load.active + state.queue.iter().filter(could_start).count() < self.0.width
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.wake.notify_all();
    }
}

struct Once<F>(Priority, Option<F>);

impl<F: FnOnce() + Send> Task for Once<F> {
    fn priority(&self) -> Priority {
        self.0
    }

    fn step(&mut self, _: &Running) -> Step {
        if let Some(work) = self.1.take() {
            work();
        }
        Step::Done
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::sync::mpsc;

    use super::*;

    /// Only a hang takes this long.
    const HANG: Duration = Duration::from_mins(1);

    fn on(device: u64, file: u64) -> Needs {
        Needs { source: Some(SourceId { device, file }), ..Needs::default() }
    }

    /// The order in which tasks of these kinds would start. No thread is involved.
    fn order(pool: &Pool, mut state: State, tasks: &[(Priority, Needs)]) -> Vec<usize> {
        let queued =
            |&(priority, needs)| Queued { task: Box::new(Once(priority, Some(|| ()))), needs, is_paused: false };
        state.queue.extend(tasks.iter().map(queued));
        let mut numbers: Vec<usize> = (0..tasks.len()).collect();
        std::iter::from_fn(|| {
            let (at, _) = pool.choose(&state)?;
            state.queue.remove(at);
            Some(numbers.remove(at))
        })
        .collect()
    }

    #[test]
    fn reads_go_first_unless_lookups_have_earned_a_turn() {
        let (scheduler, plain) = (Scheduler::new(1, 0, 0), Needs::default());
        let helper = Needs { is_helper: true, ..plain };
        let tasks =
            [(Priority::Prefetch, plain), (Priority::Read, helper), (Priority::Lookup, plain), (Priority::Read, plain)];
        assert_eq!(order(&scheduler.0, State::default(), &tasks), [3, 2, 1, 0]);
        assert_eq!(order(&scheduler.0, State { lookup_credit: 0.01, ..State::default() }, &tasks), [2, 3, 1, 0]);
    }

    #[test]
    fn the_tasks_of_a_stream_go_on_from_where_the_last_one_was() {
        let at = |position| Needs { is_exclusive: true, position, ..on(1, 1) };
        let state = State { sweeps: [at(5)].into(), ..State::default() };
        let tasks = [9, 2, 6, 1].map(|position| (Priority::Read, at(position)));
        assert_eq!(order(&Scheduler::new(1, 0, 0).0, state, &tasks), [2, 0, 3, 1]);
    }

    #[test]
    fn only_a_read_starts_once_paused_scans_hold_their_share() {
        let (scheduler, needs) = (Scheduler::new(1, 0, 100), Needs { paused_memory: 60, ..Needs::default() });
        let state = State { paused_memory: 60, ..State::default() };
        assert_eq!(order(&scheduler.0, state, &[(Priority::Lookup, needs), (Priority::Read, needs)]), [1]);
    }

    #[test]
    fn scans_that_are_paused_on_a_stalled_file_keep_no_others_from_starting() {
        let (scheduler, needs) = (Scheduler::new(1, 0, 100), |file| Needs { paused_memory: 60, ..on(1, file) });
        let since = Instant::now().checked_sub(OVERDUE).unwrap();
        let reading = Mutex::new(needs(1).source.map(|source| (source, since)));
        let stalled = Running { pool: Weak::new(), priority: Priority::Read, needs: needs(1), since, reading };
        let queued = |file, is_paused| Queued {
            task: Box::new(Once(Priority::Lookup, Some(|| ()))),
            needs: needs(file),
            is_paused,
        };
        let queue = [queued(1, true), queued(2, false)].into();
        let state = State { queue, running: vec![Arc::new(stalled)], paused_memory: 60, ..State::default() };
        assert_eq!(scheduler.0.choose(&state), Some((1, Priority::Lookup)));
    }

    #[test]
    fn threads_are_bounded_however_many_tasks_block() {
        let (scheduler, gate) = (Scheduler::new(64, 0, 0), Arc::new(parking_lot::RwLock::new(())));
        let (closed, (sender, receiver)) = (gate.write(), mpsc::channel());
        for _ in 0..500 {
            let (gate, sender) = (Arc::clone(&gate), sender.clone());
            scheduler.spawn(Priority::Read, Needs::default(), move || {
                sender.send(()).unwrap();
                drop(gate.read());
            });
        }
        // Every thread that there may be is taken, once the first ones are overdue.
        (0..64 + SPARE_THREADS).for_each(|_| receiver.recv_timeout(HANG).unwrap());
        assert!(receiver.recv_timeout(2 * OVERDUE).is_err());
        drop(closed);
        (64 + SPARE_THREADS..500).for_each(|_| receiver.recv_timeout(HANG).unwrap());
        assert_eq!(scheduler.0.state.lock().threads, 64 + SPARE_THREADS);
    }

    #[test]
    fn a_stalled_filesystem_holds_up_only_its_own_tasks() {
        let (scheduler, gate) = (Scheduler::new(2, 0, 0), Arc::new(parking_lot::RwLock::new(())));
        let (closed, started) = (gate.write(), Arc::new(AtomicUsize::new(0)));
        for file in 0..100 {
            let (gate, started, needs) = (Arc::clone(&gate), Arc::clone(&started), on(1, file));
            scheduler.spawn(Priority::Read, needs, move || {
                while_reading(needs.source.unwrap(), || {
                    started.fetch_add(1, SeqCst);
                    drop(gate.read());
                });
            });
        }
        let (sender, receiver) = mpsc::channel();
        scheduler.spawn(Priority::Lookup, on(2, 100), move || sender.send(()).unwrap());
        receiver.recv_timeout(HANG).unwrap();
        assert!(started.load(SeqCst) < SPARE_THREADS);
        drop(closed);
    }

    struct Endless(Arc<AtomicUsize>);

    impl Task for Endless {
        fn priority(&self) -> Priority {
            Priority::Lookup
        }

        fn step(&mut self, running: &Running) -> Step {
            while Arc::strong_count(&self.0) > 1 {
                if running.should_yield() {
                    self.0.fetch_add(1, SeqCst);
                    return Step::Again;
                }
                thread::sleep(Duration::from_millis(1));
            }
            Step::Done
        }
    }

    #[test]
    fn a_long_task_steps_aside_and_a_panic_ends_only_its_own() {
        let (scheduler, yields) = (Scheduler::new(1, 0, 0), Arc::new(AtomicUsize::new(0)));
        scheduler.submit(Needs::default(), Endless(Arc::clone(&yields)));
        let (sender, receiver) = mpsc::channel();
        let answer = Answer::new(move |outcome: Result<()>| sender.send(outcome).unwrap());
        scheduler.answer(Needs::default(), answer, || panic!("a bug"));
        assert_eq!(receiver.recv_timeout(HANG).unwrap().unwrap_err().to_string(), "internal error: a bug");
    }
}
