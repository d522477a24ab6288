//! `splitfs verify`

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::common::{self, Resources};
use super::view_args::ViewArgs;
use crate::error::{Printable, Result, ensure};
use crate::source::Fault;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Tables, TFiles, logs or text, each checked by itself
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// Print one object for each fault
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    view: ViewArgs<true>,
}

fn describe(Fault { path, block, bytes, rows, error }: &Fault, as_json: bool) -> String {
    let len = |range: &std::ops::Range<u64>| range.end - range.start;
    match rows {
        _ if as_json => json!({
            "path": path.to_string_lossy(),
            "block": block,
            "offset": bytes.as_ref().map(|bytes| bytes.start),
            "length": bytes.as_ref().map(len),
            "first_row": rows.as_ref().map(|rows| rows.start),
            "rows": rows.as_ref().map(len),
            "error": error.to_string(),
        })
        .to_string(),
        Some(rows) if !rows.is_empty() => format!("{error} [rows {}..{} of the table]", rows.start, rows.end),
        _ => error.to_string(),
    }
}

pub(super) fn run(args: &Args) -> Result<()> {
    let engine = args.resources.engine();
    let bar = common::progress(None, "verifying, {elapsed}");
    bar.enable_steady_tick(Duration::from_millis(200));
    let (mut count, mut first, mut printed) = (0, None, Ok(()));
    crate::view::verify::verify(&engine, &args.sources, &args.view.0.source, &mut |fault| {
        count += 1;
        printed = printed
            .clone()
            .and_then(|()| bar.suspend(|| common::print(format!("{}\n", describe(&fault, args.json)).as_bytes())));
        first.get_or_insert(fault.path);
    })?;
    bar.finish_and_clear();
    // The verdict comes before any trouble with printing it: a closed pipe must not pass for a sound table.
    ensure!(
        count == 0,
        "{count} {}, the first in {}",
        if count == 1 { "fault" } else { "faults" },
        first.unwrap_or_default().display()
    );
    for source in args.sources.iter().filter(|_| !args.json) {
        common::print(format!("{}: no faults\n", Printable(source.display())).as_bytes())?;
    }
    printed
}
