//! `splitfs index`

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use indicatif::{HumanBytes, ProgressBar};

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

#[derive(Default)]
struct Tally {
    bytes: u64,
    failed: usize,
}

/// A few chains of splits. The end of one split starts the next, so no thread waits in between.
struct Indexing {
    view: Arc<CachedView>,
    next: AtomicUsize,
    bar: ProgressBar,
    done: mpsc::Sender<Tally>,
}

impl Indexing {
    fn go_on(self: Arc<Self>, mut tally: Tally) {
        let (view, split) = (Arc::clone(&self.view), self.next.fetch_add(1, Relaxed));
        if split >= view.view.split_count() {
            self.done.send(tally).ok();
            return;
        }
        let sized = move |size| {
            match size {
                Ok(size) => tally.bytes += size,
                // It has been logged, and the others are still worth saving.
                Err(_) => tally.failed += 1,
            }
            self.bar.inc(1);
            self.go_on(tally);
        };
        view.size(split, Answer::new(sized));
    }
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
    let (done, all_done) = mpsc::channel();
    let indexing = Arc::new(Indexing { view: Arc::clone(&view), next: AtomicUsize::new(0), bar: bar.clone(), done });
    for _ in 0..engine.budget.threads {
        Arc::clone(&indexing).go_on(Tally::default());
    }
    drop(indexing);
    let (bytes, failed) =
        all_done.iter().fold((0, 0), |(bytes, failed), tally| (bytes + tally.bytes, failed + tally.failed));
    bar.finish_and_clear();
    // Saving is all that this command is for, so here an unwritable cache is worth a word.
    view.flush().unwrap_or_else(|error| log::warn!("nothing is saved: {error}"));
    ensure!(failed == 0, "{}: {failed} of {count} splits cannot be read", args.sources[0].display());
    log::info!("{count} splits, {} of text", HumanBytes(bytes));
    Ok(())
}
