//! How much memory the process may use, and the allocator's part in that.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// `ulimit -v`
pub(crate) fn address_space_limit() -> Option<usize> {
    getrlimit(Resource::As).current.map(|bytes| bytes as usize)
}

/// The least of the machine's memory, the limits of this process's cgroups and `ulimit -v`.
pub(crate) fn usable() -> usize {
    let info = rustix::system::sysinfo();
    let machine = (info.totalram as usize).saturating_mul(info.mem_unit as usize);
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = [cgroup_limit(Path::new("/sys/fs/cgroup"), &cgroups), address_space_limit()];
    limits.into_iter().flatten().fold(machine, usize::min)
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
#[cfg_attr(not(target_env = "gnu"), expect(unused_variables))]
pub(crate) fn tune_allocator(threads: usize) {
    // Each arena after the first takes 64 MiB of address space.
    let arenas = if address_space_limit().is_some() { 1 } else { threads.min(8) };
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` only sets allocator parameters.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_ARENA_MAX, arenas as libc::c_int);
    }
}

/// Gives back the holes that small things leave in the heap. Large ones, which are mapped, could not use them.
pub(crate) fn trim_allocator() {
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
