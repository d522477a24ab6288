//! The signals that ask a process to end.

use std::fs;
use std::io;
use std::thread;

use nix::sys::signal::{self, SigHandler, SigSet, Signal};

/// A signal that has been caught.
#[derive(Clone, Copy)]
pub(crate) struct Caught(Signal);

impl Caught {
    pub(crate) fn number(self) -> i32 {
        self.0 as i32
    }

    /// Dies of it after all. That, and no exit status, is what stops a shell's loop.
    pub(crate) fn obey(self) {
        SigSet::from(self.0).thread_unblock().ok();
        signal::raise(self.0).ok();
    }
}

/// The signals in one of the masks of `/proc/PID/status`.
fn mask(status: &str, name: &str) -> u64 {
    let mut masks = status.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    masks.find_map(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}

fn is_in(mask: u64, signal: Signal) -> bool {
    mask & 1 << (signal as i32 - 1) != 0
}

/// Has `handle` called, on a thread of its own, for each SIGINT, SIGTERM and SIGHUP; but under `nohup` a hangup stays
/// ignored. It covers only threads started later.
pub(crate) fn catch_endings(mut handle: impl FnMut(Caught) + Send + 'static) -> io::Result<()> {
    let mut endings: SigSet = [Signal::SIGINT, Signal::SIGTERM].into_iter().collect();
    if !is_in(mask(&fs::read_to_string("/proc/self/status").unwrap_or_default(), "SigIgn"), Signal::SIGHUP) {
        endings.add(Signal::SIGHUP);
    }
    endings.thread_block()?;
    let watch = move || {
        while let Ok(signal) = endings.wait() {
            handle(Caught(signal));
        }
    };
    thread::Builder::new().name("signals".to_owned()).spawn(watch).map(drop)
}

/// Going over `ulimit -f` becomes an error like any other full disk.
pub(crate) fn survive_file_size_limit() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { signal::signal(Signal::SIGXFSZ, SigHandler::SigIgn) }.ok();
}

/// Whether a signal is pending that will end the process. One that cannot be asked, as in another namespace, may be.
pub(crate) fn is_dying(pid: u32) -> bool {
    const FATAL: [Signal; 5] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGKILL, Signal::SIGTERM];
    let Ok(status) = fs::read_to_string(format!("/proc/{pid}/status")) else { return true };
    let pending = mask(&status, "SigPnd") | mask(&status, "ShdPnd");
    FATAL.into_iter().any(|signal| is_in(pending, signal))
}
