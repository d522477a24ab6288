//! The life of a mount: going into the background, mounting, signals and the end.

use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use fuser::{Config, MountOption, Session, SessionACL, SessionUnmounter};
use parking_lot::Mutex;

use super::adapter::Adapter;
use super::mountpoint::{self, SUBTYPE};
use super::tree::Tree;
use super::waiting::Waiting;
use crate::cache::CachedView;
use crate::engine::{self, workers};
use crate::error::{Context, Printable, Result};
use crate::sys::mounts::Mounted;

/// Fewer, larger reads are a sixth cheaper than the kernel's default of 128 KiB. Only root may ask for them.
const READ_AHEAD_KIB: &str = "1024";

/// The daemon's way to tell its caller that the mount is usable.
pub(crate) struct Caller(PipeWriter);

/// Forks. The parent never returns: it exits when the child says that it is ready, or as the child does if that
/// ends first. Until then the child shares the terminal, so its errors reach the user and Ctrl-C reaches it.
///
/// No thread may have been started yet, and no file opened but `kept`.
pub(crate) fn detach(kept: Option<&File>) -> Result<Caller> {
    // A descriptor inherited from the caller, such as a pipe that it waits on, must not live as long as the mount.
    let kept = kept.map_or(2, |file| file.as_raw_fd().max(2));
    for (first, last) in [(3, kept - 1), (kept + 1, libc::c_int::MAX)] {
        // SAFETY: nothing in this process owns any of these descriptors. An empty range is refused.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
    }
    let (mut from_child, to_parent) = io::pipe()?;
    // SAFETY: the process has one thread, so the child can do anything that the parent could.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()).within(|| "cannot start the daemon"),
        0 => return Ok(Caller(to_parent)),
        child => child,
    };
    drop(to_parent);
    if from_child.read_exact(&mut [0]).is_ok() {
        std::process::exit(0);
    }
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    unsafe { libc::waitpid(child, &raw mut status, 0) };
    if libc::WIFSIGNALED(status) {
        log::error!("the daemon was killed by signal {} before the mount was ready", libc::WTERMSIG(status));
    }
    std::process::exit(if libc::WIFEXITED(status) { libc::WEXITSTATUS(status).max(1) } else { 1 })
}

impl Caller {
    /// Lets go of the terminal, the standard streams and the working directory, and then of the caller.
    pub(crate) fn release(mut self) -> Result<()> {
        let null = File::options().read(true).write(true).open("/dev/null").within(|| "/dev/null")?;
        std::env::set_current_dir("/")?;
        // SAFETY: these take no pointers, and replacing the standard descriptors leaves them open.
        unsafe {
            libc::setsid();
            for stream in 0..3 {
                libc::dup2(null.as_raw_fd(), stream);
            }
        }
        Ok(self.0.write_all(&[1])?)
    }
}

struct Unmounter {
    session: SessionUnmounter,
    mountpoint: PathBuf,
    device: Option<String>,
}

impl Unmounter {
    /// After a lazy unmount, the path may lead to somebody else's mount.
    fn is_still_mounted(&self) -> bool {
        Mounted::at(&self.mountpoint).map(|mounted| mounted.device) == self.device
    }
}

/// A mount that is about to be made.
pub(crate) struct Mount {
    mountpoint: PathBuf,
    /// Locked while mounting, so that a signal finds either no mount or the means to end it.
    unmounter: Arc<Mutex<Option<Unmounter>>>,
}

impl Mount {
    /// Checks the mount point, and takes over the signals that end a mount. No thread may have been started yet.
    pub(crate) fn prepare(mountpoint: &Path, sources: &[PathBuf]) -> Result<Self> {
        let mut signals = MaybeUninit::<libc::sigset_t>::uninit();
        // SAFETY: `sigemptyset` initialises the set before the others read it.
        let signals = unsafe {
            libc::sigemptyset(signals.as_mut_ptr());
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
                libc::sigaddset(signals.as_mut_ptr(), signal);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), std::ptr::null_mut());
            signals.assume_init()
        };
        let unmounter = Arc::new(Mutex::new(None::<Unmounter>));
        let shared = Arc::clone(&unmounter);
        workers::spawn(move || {
            loop {
                let mut signal = 0;
                // SAFETY: both pointers are to live values.
                unsafe { libc::sigwait(&raw const signals, &raw mut signal) };
                // Open files stay readable after the first signal. A second does not wait for them.
                let Some(mut unmounter) = shared.lock().take().filter(Unmounter::is_still_mounted) else {
                    std::process::exit(128 + signal)
                };
                log::info!("unmounting on signal {signal}");
                unmounter.session.unmount().unwrap_or_else(|error| log::error!("cannot unmount: {error}"));
            }
        });
        Ok(Self { mountpoint: mountpoint::check(mountpoint, sources)?, unmounter })
    }

    /// Mounts `root`, calls `ready`, and serves until it is unmounted.
    pub(crate) fn serve(
        self,
        root: Arc<CachedView>,
        allow_other: bool,
        ready: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let name = Printable(root.view.roots()[0].display()).to_string();
        let mut config = Config::default();
        config.mount_options =
            vec![MountOption::RO, MountOption::FSName(name), MountOption::Subtype(SUBTYPE.to_owned())];
        config.mount_options.extend([MountOption::NoDev, MountOption::NoSuid]);
        if allow_other {
            // Modes count only with this. The kernel then also guards what it has cached.
            config.mount_options.push(MountOption::DefaultPermissions);
            config.acl = SessionACL::All;
        }
        // These threads copy text to the kernel, and read raw text from the source, which may be slow.
        config.n_threads = Some(engine::budget().threads.clamp(3, 16));

        let (tree, notifier) = (Arc::new(Tree::new(root, allow_other)?), Arc::new(OnceLock::new()));
        let adapter = Adapter { tree: Arc::clone(&tree), notifier: Arc::clone(&notifier), waiting: Waiting::default() };
        let mut unmounter = self.unmounter.lock();
        let mut session = Session::new(adapter, &self.mountpoint, &config)
            .map_err(|error| mountpoint::explain(&self.mountpoint, &error))?;
        let device = Mounted::at(&self.mountpoint).map(|mounted| mounted.device);
        *unmounter = Some(Unmounter {
            session: session.unmount_callable(),
            mountpoint: self.mountpoint.clone(),
            device: device.clone(),
        });
        drop(unmounter);
        notifier.get_or_init(|| session.notifier());
        if let Some(device) = device {
            fs::write(format!("/sys/class/bdi/{device}/read_ahead_kb"), READ_AHEAD_KIB).ok();
        }
        ready()?;
        log::info!("mounted on {}", self.mountpoint.display());
        let outcome = session.run().in_file(&self.mountpoint);
        tree.flush();
        log::info!("unmounted from {}", self.mountpoint.display());
        outcome
    }
}
