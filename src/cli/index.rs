//! `splitfs index`

use std::path::PathBuf;

use indicatif::HumanBytes;

use super::common::{self, CacheDir, Memory};
use crate::cache::{Cache, CachedView};
use crate::engine::workers;
use crate::error::{Error, Result, ensure};
use crate::view::{Options, View};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Tables, TFiles, logs or text, as they will be given to `mount`
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    cache_dir: CacheDir,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    view: Options,
}

pub(super) fn run(args: &Args) -> Result<()> {
    args.memory.apply();
    let store = args
        .cache_dir
        .store()?
        .ok_or_else(|| Error::usage("there is no home directory to save in; give --cache-dir"))?;
    let view = View::open(&args.sources, &args.view)?;
    let (count, cache) = (view.split_count(), Cache::new(&view, Some(store), false));
    let view = CachedView::new(view, &cache);
    let bar = common::progress(Some(count as u64), "{pos}/{len} splits");
    bar.enable_steady_tick(std::time::Duration::from_millis(200));
    let (mut bytes, mut failed) = (0, 0);
    // A split that fails has been logged, and the others are still worth saving.
    workers::ordered(
        (0..count).map(Ok),
        |split| Ok(view.size(split)),
        |size| {
            size.map_or_else(|_| failed += 1, |size| bytes += size);
            bar.inc(1);
            Ok(())
        },
    )?;
    bar.finish_and_clear();
    // Saving is all that this command is for, so here an unwritable cache is worth a word.
    view.flush().unwrap_or_else(|error| log::warn!("nothing is saved: {error}"));
    ensure!(failed == 0, "{}: {failed} of {count} splits cannot be read", args.sources[0].display());
    log::info!("{count} splits, {} of text", HumanBytes(bytes));
    Ok(())
}
