//! The process's memory budget, and everything that holds memory against it.
//!
//! The budget has three fixed shares, so that no kind of use can starve another:
//!
//! | Share | Holds | In |
//! |---|---|---|
//! | blocks | inflated blocks, file indexes, decoder snapshots | [`block_cache`] |
//! | scratch | buffers being filled, and idle ones awaiting reuse | [`Buffer`] |
//! | text | a mount's rendered text | [`Frames`] |
//!
//! Touching fresh memory costs about as much as rendering into it, so all three reuse what they free.

pub(crate) mod block_cache;
mod buffer;
mod frames;
mod region;
pub(crate) mod stats;
mod turns;
pub(crate) mod workers;

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

pub(crate) use buffer::Buffer;
pub(crate) use frames::Frames;
pub(crate) use turns::Turns;

const MIB: usize = 1 << 20;
/// Below this, the shares are too small for one block and one rendered piece.
pub(crate) const SMALLEST_BUDGET: usize = 16 * MIB;

static BUDGET: OnceLock<Budget> = OnceLock::new();

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub(crate) total: usize,
    pub(crate) blocks: usize,
    pub(crate) scratch: usize,
    pub(crate) text: usize,
    /// Threads that work on one scan.
    pub(crate) threads: usize,
}

impl Budget {
    fn of(total: usize) -> Self {
        let total = total.max(SMALLEST_BUDGET);
        let blocks = (total / 2).min((total / 4).max(64 * MIB));
        let scratch = total / 8;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = cores.min((scratch / (2 * MIB)).max(2));
        Self { total, blocks, scratch, text: total - blocks - scratch, threads }
    }

    /// How many scans may hold inflated blocks at once.
    pub(crate) fn scans(&self) -> usize {
        (self.blocks / (64 * MIB)).max(2)
    }

    /// The inflated blocks that one scan may hold.
    pub(crate) fn blocks_per_scan(&self) -> usize {
        self.blocks / self.scans()
    }
}

/// Sets the budget. Returns false, and changes nothing, once the budget has been used.
pub(crate) fn set_budget(bytes: usize) -> bool {
    BUDGET.set(Budget::of(bytes)).is_ok()
}

pub(crate) fn budget() -> &'static Budget {
    BUDGET.get_or_init(|| Budget::of((usable_memory() / 4).min(1024 * MIB)))
}

/// Bytes held for blocks and text.
pub(crate) fn in_use() -> usize {
    block_cache::in_use() + frames::in_use()
}

/// The least of the machine's memory, the limits of this process's cgroups and `ulimit -v`.
fn usable_memory() -> usize {
    let mut address_space = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `sysconf` takes no pointer, and `getrlimit` writes only the struct that it is given.
    let machine = unsafe {
        libc::getrlimit(libc::RLIMIT_AS, &raw mut address_space);
        (libc::sysconf(libc::_SC_PHYS_PAGES) as usize).saturating_mul(libc::sysconf(libc::_SC_PAGESIZE) as usize)
    };
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit(Path::new("/sys/fs/cgroup"), &cgroups).unwrap_or(usize::MAX);
    machine.min(limit).min(address_space.rlim_cur as usize)
}

/// The tightest memory limit on the cgroups listed in `memberships`, or on any of their parents.
fn cgroup_limit(root: &Path, memberships: &str) -> Option<usize> {
    let limits = memberships.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (base, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(base.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(path).ancestors().filter_map(read).min()
    });
    limits.min()
}

/// Makes glibc return large freed buffers to the system at once, so that resident memory follows the budget.
pub(crate) fn tune_allocator() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` only sets allocator parameters.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_ARENA_MAX, budget().threads.min(8) as libc::c_int);
    }
}

/// Gives back the holes that small things leave in the heap. Large ones, which are mapped, could not use them.
fn trim_allocator() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_cgroup_limits_its_children() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("a/b")).unwrap();
        fs::write(root.path().join("a/memory.max"), "5000\n").unwrap();
        fs::write(root.path().join("a/b/memory.max"), "max\n").unwrap();
        assert_eq!(cgroup_limit(root.path(), "0::/a/b\n"), Some(5000));
        assert_eq!(cgroup_limit(root.path(), "0::/\n3:cpu:/a\n"), None);
    }
}
