//! What all the work of a process shares: a memory budget, a block cache, threads, open files and statistics.

mod answer;
pub(crate) mod block_cache;
mod budget;
mod buffer;
mod frames;
mod open_files;
mod ordered;
mod scheduler;
mod spill;
mod stats;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) use self::answer::Answer;
use self::block_cache::BlockCache;
pub(crate) use self::budget::{Budget, SMALLEST_BUDGET};
pub(crate) use self::buffer::Buffer;
pub(crate) use self::frames::KeptText;
pub(crate) use self::open_files::{OpenFile, OpenFiles};
pub(crate) use self::scheduler::{Needs, Priority, Running, Scheduler, SourceId, Step, Task, while_reading};
pub(crate) use self::spill::{Spill, Spills};
pub(crate) use self::stats::Stats;
use crate::error::{Error, ErrorKind, Result};

/// Reads of network filesystems that may be under way at once.
const REMOTE_READS: usize = 8;
/// A plan this small is less than the rest of its view, and is never refused.
const TINY_PLAN: usize = 4 << 10;

pub(crate) struct Engine {
    pub(crate) budget: Budget,
    pub(crate) blocks: BlockCache,
    /// For work that keeps a core busy.
    pub(crate) workers: Scheduler,
    /// For work that only waits for a filesystem.
    pub(crate) waiters: Scheduler,
    pub(crate) open_files: OpenFiles,
    pub(crate) spills: Spills,
    pub(crate) stats: Stats,
    /// Held by the plans of views inside a mount.
    plan_memory: AtomicUsize,
}

impl Engine {
    /// No thread is started until there is work for it.
    pub(crate) fn new(budget: Budget) -> Arc<Self> {
        Self::with_files(budget, OpenFiles::on_disk())
    }

    pub(crate) fn with_files(budget: Budget, open_files: OpenFiles) -> Arc<Self> {
        buffer::keep_idle(budget.scratch);
        Arc::new(Self {
            budget,
            blocks: BlockCache::new(budget.blocks),
            workers: Scheduler::new(budget.threads, budget.blocks, budget.paused_scans()),
            waiters: Scheduler::new(REMOTE_READS, 0, 0),
            open_files,
            spills: Spills::default(),
            stats: Stats::default(),
            plan_memory: AtomicUsize::new(0),
        })
    }

    /// Counts `bytes` against the share of plans until the result is dropped. `None` if they do not fit,
    /// unless half of the share is free: no plan is too big by itself.
    pub(crate) fn reserve_plan(self: &Arc<Self>, bytes: usize) -> Option<PlanMemory> {
        let before = self.plan_memory.fetch_add(bytes, Relaxed);
        let reserved = PlanMemory { engine: Arc::clone(self), bytes };
        let fits = bytes <= TINY_PLAN || before <= self.budget.plans() / 2 || before + bytes <= self.budget.plans();
        fits.then_some(reserved)
    }

    pub(crate) fn plan_memory(&self) -> usize {
        self.plan_memory.load(Relaxed)
    }
}

pub(crate) struct PlanMemory {
    engine: Arc<Engine>,
    pub(crate) bytes: usize,
}

impl Drop for PlanMemory {
    fn drop(&mut self) {
        self.engine.plan_memory.fetch_sub(self.bytes, Relaxed);
    }
}

/// Turns a panic into an error, so that a bug, or a row too big for the machine, fails one request and not the mount.
pub(crate) fn guarded<T>(run: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
        if let Some(buffer::OutOfMemory(bytes)) = panic.downcast_ref() {
            let cause = format!("there is no memory for {} MiB more; check `ulimit -v`", bytes.div_ceil(1 << 20));
            return Err(Error::new(ErrorKind::Io(std::io::ErrorKind::OutOfMemory), cause));
        }
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(ErrorKind::Internal, format_args!("internal error: {}", message.unwrap_or("a panic"))))
    })
}
