//! Options and output that several commands share.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::engine::{self, Budget, Engine};
use crate::error::{Context, Result};
use crate::io::file;
use crate::io::store::Store;
use crate::sys::{files, memory};
use crate::view::spelling::parse_size;

#[derive(clap::Args, Default)]
pub(super) struct Resources {
    /// Keep blocks and text within this much memory [default: the lesser of 1G and a quarter of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    memory: Option<usize>,
    /// Compute on this many threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

fn parse_memory(text: &str) -> Result<usize, String> {
    let bytes = usize::try_from(parse_size(text)?).ok().filter(|bytes| *bytes >= engine::SMALLEST_BUDGET);
    bytes.ok_or_else(|| format!("it must be at least {}", HumanBytes(engine::SMALLEST_BUDGET as u64)))
}

impl Resources {
    pub(super) fn engine(&self) -> Arc<Engine> {
        let budget = Budget::new(self.memory, self.threads.map(usize::from));
        memory::tune_allocator(budget.threads);
        Engine::new(budget)
    }
}

#[derive(clap::Args)]
pub(super) struct CacheDir {
    #[arg(long, value_name = "DIR", help = "Save sizes and seek points here [default: $XDG_CACHE_HOME/splitfs]")]
    cache_dir: Option<PathBuf>,
}

impl CacheDir {
    pub(super) fn store(&self) -> Result<Option<Store>> {
        let absolute =
            |folder: &PathBuf| file::absolute(folder).or_else(|_| std::path::absolute(folder).in_file(folder));
        Ok(self.cache_dir.as_ref().map(absolute).transpose()?.map(Store::at).or_else(Store::of_user))
    }
}

/// Standard output, without the line buffering of `io::Stdout`.
pub(super) fn stdout() -> Result<File> {
    let out = File::from(io::stdout().as_fd().try_clone_to_owned().within(|| "the output")?);
    // A pipe that holds a whole piece spares most switches between its two ends. Anything else refuses, harmlessly.
    files::set_pipe_size(&out, 1 << 20);
    Ok(out)
}

pub(super) fn print(text: &[u8]) -> Result<()> {
    stdout()?.write_all(text).within(|| "the output")
}

/// A bar on standard error, if that is a terminal. `counts` is an `indicatif` template for the numbers beside it.
pub(super) fn progress(len: Option<u64>, counts: &str) -> ProgressBar {
    let template =
        if len.is_some() { format!("{{wide_bar}} {counts}, {{eta}} left") } else { format!("{{spinner}} {counts}") };
    let style = ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    len.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style).with_finish(ProgressFinish::AndClear)
}
