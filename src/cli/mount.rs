//! `splitfs mount`

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Parser;

use super::common::{CacheDir, Resources};
use super::logging::{self, Destination};
use super::view_args::ViewArgs;
use super::{Cli, Command, mount_options};
use crate::cache::{Cache, CachedView};
use crate::error::{Context, Error, Result, ensure};
use crate::io::file;
use crate::view::{Purpose, View};

#[derive(clap::Args)]
#[command(override_usage = "splitfs mount [OPTIONS] <SOURCE>... <MOUNTPOINT>")]
pub(super) struct Args {
    // One list, because clap would take a lone path for the mount point, and ask for a source.
    /// Tables, TFiles, logs or text, read end to end; and last the mount point, an empty directory
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Stay in the foreground, and log to standard error
    #[arg(short, long)]
    foreground: bool,
    /// Let in other users, if they could read every file behind the mount
    #[arg(long)]
    allow_other: bool,
    /// Options as in fstab: format=csv,header,columns=a,columns=b
    #[arg(short = 'o', value_name = "LIST")]
    option_lists: Vec<String>,
    /// Log to this file instead of syslog
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    cache_dir: CacheDir,
    /// Neither use nor save sizes and seek points
    #[arg(long, conflicts_with = "cache_dir")]
    no_cache: bool,
    #[command(flatten)]
    view: ViewArgs,
}

impl Args {
    /// Parses `arguments` again, with what `-o` says written out as ordinary options.
    pub(super) fn with_option_list(self, arguments: &[OsString]) -> Result<Self> {
        let options = mount_options::expand(&self.option_lists.join(","))?;
        if options.is_empty() {
            return Ok(self);
        }
        let after_command = arguments.iter().position(|argument| argument == "mount").map_or(0, |at| at + 1);
        match Cli::parse_from([&arguments[..after_command], &options, &arguments[after_command..]].concat()).command {
            Command::Mount(args) => Ok(args),
            _ => Err(Error::usage("-o is for `splitfs mount`")),
        }
    }
}

/// A path like `/dev/fd/7` would lead elsewhere once the daemon has closed what it inherited.
fn lasting_path(source: &Path) -> Result<PathBuf> {
    let path = file::absolute(source)?;
    let is_descriptor = ["/dev/fd", "/dev/stdin", "/proc/self/fd"].iter().any(|start| path.starts_with(start));
    if is_descriptor && path.metadata().is_ok_and(|found| found.is_file() || found.is_dir()) {
        return path.canonicalize().in_file(source);
    }
    ensure!(!is_descriptor, "{}: not a regular file, so it cannot be cut or read twice", path.display());
    Ok(path)
}

pub(super) fn run(args: &Args) -> Result<()> {
    let Some((mountpoint, sources @ [_, ..])) = args.paths.split_last() else {
        return Err(Error::usage("no mount point is given; name an empty directory after the source"));
    };
    let sources = sources.iter().map(|source| lasting_path(source)).collect::<Result<Vec<_>>>()?;
    let log_file = args.log_file.as_deref().map(logging::open_file).transpose()?;
    let caller = (!args.foreground).then(crate::mount::detach).transpose()?;
    let engine = args.resources.engine();
    let mount = crate::mount::Mount::prepare(mountpoint, &sources)?;
    let view = View::open_in(&engine, &sources, &args.view.0, Purpose::Mount)?;
    let cache = Cache::new(&engine.budget, if args.no_cache { None } else { args.cache_dir.store()? });
    mount.serve(CachedView::new(view, &cache), args.allow_other, || {
        let default = if args.foreground { Destination::Stderr } else { Destination::Syslog };
        log_file.map_or(default, Destination::File).choose();
        caller.map_or(Ok(()), crate::mount::Caller::release)
    })
}
