//! Becoming a daemon, and waiting for one to end.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{self, ForkResult};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags};

pub(crate) struct Child(unistd::Pid);

pub(crate) enum Ending {
    Exited(i32),
    Killed { signal: i32 },
}

impl Child {
    pub(crate) fn wait(self) -> io::Result<Ending> {
        Ok(match waitpid(self.0, None)? {
            WaitStatus::Signaled(_, signal, _) => Ending::Killed { signal: signal as i32 },
            WaitStatus::Exited(_, status) => Ending::Exited(status),
            _ => Ending::Exited(1),
        })
    }
}

/// Returns `None` in the child. Fails if the process has more than one thread.
pub(crate) fn fork() -> io::Result<Option<Child>> {
    if fs::read_dir("/proc/self/task")?.count() > 1 {
        return Err(io::Error::other("the process already has threads"));
    }
    // SAFETY: the process has one thread, so the child can do anything that the parent could.
    Ok(match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => Some(Child(child)),
        ForkResult::Child => None,
    })
}

/// What `ask` returns, or `None` if that takes too long. A thread that waits for a FUSE daemon can keep its whole process
/// from ending, so this uses a process that can be left behind. No thread may have been started yet.
pub(crate) fn ask_in_child(patience: Duration, ask: impl FnOnce() -> i32) -> io::Result<Option<i32>> {
    let (mut from_child, mut to_parent) = io::pipe()?;
    let Some(child) = fork()? else {
        let told = close_inherited_descriptors()
            .and_then(|()| leave_session())
            .and_then(|()| to_parent.write_all(&ask().to_le_bytes()));
        std::process::exit(told.is_err().into());
    };
    drop(to_parent);
    if !becomes_readable(&from_child, patience) {
        return Ok(None);
    }
    let mut answer = [0; 4];
    from_child.read_exact(&mut answer)?;
    // Where SIGCHLD is ignored, there is nothing to wait for.
    child.wait().ok();
    Ok(Some(i32::from_le_bytes(answer)))
}

fn becomes_readable(descriptor: &impl AsFd, patience: Duration) -> bool {
    let timeout = Timespec::try_from(patience).ok();
    rustix::event::poll(&mut [PollFd::new(descriptor, PollFlags::IN)], timeout.as_ref()).is_ok_and(|ready| ready > 0)
}

/// Closes the descriptors above 2 that came from the program that started this one.
pub(crate) fn close_inherited_descriptors() -> io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let descriptors: Vec<i32> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
    for descriptor in descriptors.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: every descriptor that this program opens is closed on exec, and one that was inherited cannot be. So
        // nothing owns one without the flag.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
    Ok(())
}

/// Lets go of the terminal, the standard streams and the working directory.
pub(crate) fn leave_session() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    std::env::set_current_dir("/")?;
    unistd::setsid()?;
    unistd::dup2_stdin(&null)?;
    unistd::dup2_stdout(&null)?;
    Ok(unistd::dup2_stderr(&null)?)
}

/// A process that need not be a child, and that no other can be mistaken for once it has ended.
pub(crate) struct Watched(OwnedFd);

impl Watched {
    pub(crate) fn new(pid: i32) -> Option<Self> {
        rustix::process::pidfd_open(Pid::from_raw(pid.max(0))?, PidfdFlags::empty()).ok().map(Self)
    }

    pub(crate) fn wait_for_end(&self, patience: Duration) {
        becomes_readable(&self.0, patience);
    }
}
