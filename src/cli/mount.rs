//! `splitfs mount`

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

use super::common::{CacheDir, Memory};
use super::logging::Destination;
use super::{Cli, Command, mount_options};
use crate::cache::{Cache, CachedView};
use crate::error::{Error, Result};
use crate::view::{Options, View};
use crate::{file, fs};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Tables, TFiles, logs or text, read end to end
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// An empty directory
    mountpoint: PathBuf,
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
    memory: Memory,
    #[command(flatten)]
    cache_dir: CacheDir,
    /// Neither use nor save sizes and seek points
    #[arg(long, conflicts_with = "cache_dir")]
    no_cache: bool,
    #[command(flatten)]
    view: Options,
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

pub(super) fn run(args: &Args) -> Result<()> {
    let caller = (!args.foreground).then(fs::detach).transpose()?;
    args.memory.apply();
    let sources = args.sources.iter().map(|source| file::absolute(source)).collect::<Result<Vec<_>>>()?;
    let mount = fs::Mount::prepare(&args.mountpoint, &sources)?;
    let view = View::open_for(&sources, &args.view, true)?;
    let log_file = args.log_file.as_deref().map(Destination::file).transpose()?;
    let cache = Cache::new(&view, if args.no_cache { None } else { args.cache_dir.store()? }, true);
    mount.serve(CachedView::new(view, &cache), args.allow_other, || {
        log_file.unwrap_or(if args.foreground { Destination::Stderr } else { Destination::Syslog }).choose();
        caller.map_or(Ok(()), fs::Caller::release)
    })
}
