//! `splitfs index`

use std::path::PathBuf;
use std::sync::mpsc;

use indicatif::HumanBytes;

use super::common::{self, CacheDir, Resources};
use super::view_args::ViewArgs;
use crate::cache::{Cache, CachedView};
use crate::engine::Answer;
use crate::error::{Error, Result, ensure};
use crate::view::{Purpose, View};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Tables, TFiles, logs or text, as they will be given to `mount`
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    cache_dir: CacheDir,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    view: ViewArgs,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let engine = args.resources.engine();
    let store = args
        .cache_dir
        .store()?
        .ok_or_else(|| Error::usage("there is no home directory to save in; give --cache-dir"))?;
    let view = View::open_in(&engine, &args.sources, &args.view.0, Purpose::Stream)?;
    let (count, cache) = (view.split_count(), Cache::of_sizes(Some(store)));
    let view = CachedView::new(view, &cache);
    let bar = common::progress(Some(count as u64), "{pos}/{len} splits");
    bar.enable_steady_tick(std::time::Duration::from_millis(200));
    let (mut bytes, mut failed) = (0, 0);
    let (sender, sizes) = mpsc::channel();
    let start = |split: usize| {
        let sender = sender.clone();
        view.size(split, Answer::new(move |size| drop(sender.send(size))));
    };
    let mut waiting = 0..count;
    waiting.by_ref().take(engine.budget.threads).for_each(start);
    for size in sizes.iter().take(count) {
        match size {
            Ok(size) => bytes += size,
            // It has been logged, and the others are still worth saving.
            Err(_) => failed += 1,
        }
        bar.inc(1);
        if let Some(split) = waiting.next() {
            start(split);
        }
    }
    bar.finish_and_clear();
    // Saving is all that this command is for, so here an unwritable cache is worth a word.
    view.flush().unwrap_or_else(|error| log::warn!("nothing is saved: {error}"));
    ensure!(failed == 0, "{}: {failed} of {count} splits cannot be read", args.sources[0].display());
    log::info!("{count} splits, {} of text", HumanBytes(bytes));
    Ok(())
}
