//! The life of a mount: going into the background, mounting, signals and the end.

use std::fs;
use std::io::{self, PipeWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use fuser::{Config, MountOption, Session, SessionACL, SessionUnmounter};
use parking_lot::Mutex;

use super::adapter::Adapter;
use super::mountpoint::{self, SUBTYPE};
use super::tree::Tree;
use crate::cache::CachedView;
use crate::error::{Context, Error, Printable, Result};
use crate::sys::memory;
use crate::sys::mounts::Mounted;
use crate::sys::process::{self, Ending};
use crate::sys::signals::{self, Caught};

/// Fewer, larger reads are a sixth cheaper than the kernel's default of 128 KiB. Only root may ask for them.
const READ_AHEAD_KIB: &str = "1024";

/// The daemon's way to tell its caller that the mount is usable.
pub(crate) struct Caller(PipeWriter);

/// Forks. The parent exits when the child says that it is ready, or as the child does if that
/// ends first. Until then the child shares the terminal, so its errors reach the user and Ctrl-C reaches it.
///
/// No thread may have been started yet.
pub(crate) fn detach() -> Result<Caller> {
    // A descriptor inherited from the caller, such as a pipe that it waits on, must not live as long as the mount.
    process::close_inherited_descriptors().within(|| "cannot start the daemon")?;
    let (mut from_child, to_parent) = io::pipe()?;
    let Some(child) = process::fork().within(|| "cannot start the daemon")? else { return Ok(Caller(to_parent)) };
    drop(to_parent);
    if from_child.read_exact(&mut [0]).is_ok() {
        std::process::exit(0);
    }
    match child.wait()? {
        Ending::Exited(status) => std::process::exit(status.max(1)),
        Ending::Killed { signal } => {
            Err(Error::data(format_args!("the daemon was killed by signal {signal} before the mount was ready")))
        }
    }
}

impl Caller {
    /// Lets go of the terminal, and then of the caller.
    pub(crate) fn release(mut self) -> Result<()> {
        process::leave_session().within(|| "cannot go into the background")?;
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
        let mountpoint = mountpoint::check(mountpoint, sources)?;
        let unmounter = Arc::new(Mutex::new(None::<Unmounter>));
        let shared = Arc::clone(&unmounter);
        let end = move |signal: Caught| {
            // Open files stay readable after the first signal. A second does not wait for them.
            let Some(mut unmounter) = shared.lock().take().filter(Unmounter::is_still_mounted) else {
                std::process::exit(128 + signal.number())
            };
            log::info!("unmounting on signal {}", signal.number());
            unmounter.session.unmount().unwrap_or_else(|error| log::error!("cannot unmount: {error}"));
        };
        signals::catch_endings(end).within(|| "cannot watch for signals")?;
        Ok(Self { mountpoint, unmounter })
    }

    /// Mounts `root`, calls `ready`, and serves until it is unmounted.
    pub(crate) fn serve(
        self,
        root: Arc<CachedView>,
        allow_other: bool,
        ready: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let name = Printable(root.view.source().roots[0].display()).to_string();
        let mut config = Config::default();
        config.mount_options =
            vec![MountOption::RO, MountOption::FSName(name), MountOption::Subtype(SUBTYPE.to_owned())];
        config.mount_options.extend([MountOption::NoDev, MountOption::NoSuid]);
        if allow_other {
            // Modes count only with this. The kernel then also guards what it has cached.
            config.mount_options.push(MountOption::DefaultPermissions);
            config.acl = SessionACL::All;
        }
        // These threads only copy bytes to the kernel. Each has a buffer of 16 MiB, which `ulimit -v` counts.
        let most = if memory::address_space_limit().is_some() { 2 } else { 16 };
        config.n_threads = Some(root.view.engine().budget.threads.clamp(2, most));

        let (tree, notifier) = (Tree::new(root, allow_other)?, Arc::new(OnceLock::new()));
        let adapter = Adapter::new(&tree, &notifier);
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
