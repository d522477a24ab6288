//! `splitfs cat`

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::common::{self, Resources};
use super::view_args::ViewArgs;
use crate::engine::Engine;
use crate::error::{Context, Error, Result, ensure};
use crate::io::file;
use crate::value::Column;
use crate::view::saved::Line;
use crate::view::{Purpose, View};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Tables, TFiles, logs or text, read end to end
    #[arg(value_name = "SOURCE", required_unless_present = "plan")]
    sources: Vec<PathBuf>,
    /// Only this split; may be repeated
    #[arg(long, value_name = "N")]
    split: Vec<usize>,
    /// Read the splits in these lines of `splits --json`, without planning again; - is standard input
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    view: ViewArgs,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let engine = args.resources.engine();
    let wanted: BTreeSet<usize> = args.split.iter().copied().collect();
    match &args.plan {
        Some(plan) => from_plan(&engine, args, plan, &wanted)?,
        None => from_sources(&engine, args, wanted)?,
    }
    log::info!("{}", engine.stats.snapshot());
    Ok(())
}

fn from_sources(engine: &Arc<Engine>, args: &Args, wanted: BTreeSet<usize>) -> Result<()> {
    let Some(&last) = wanted.last() else {
        let view = View::open_whole(engine, &args.sources, &args.view.0)?;
        return view.write(0..view.split_count(), common::stdout()?);
    };
    let view = View::open_in(engine, &args.sources, &args.view.0, Purpose::Stream)?;
    let count = view.split_count();
    if last >= count {
        return Err(Error::usage(format_args!("--split {last}: the plan has {count} splits, numbered from 0")));
    }
    view.write(wanted, common::stdout()?)
}

fn from_plan(engine: &Arc<Engine>, args: &Args, path: &Path, wanted: &BTreeSet<usize>) -> Result<()> {
    let input: Box<dyn BufRead> = if path == "-" {
        Box::new(io::stdin().lock())
    } else {
        Box::new(BufReader::new(File::open(path).in_file(path)?))
    };
    let sources = args.sources.iter().map(|source| file::absolute(source)).collect::<Result<Vec<_>>>()?;
    let (out, mut missing, mut any) = (common::stdout()?, wanted.clone(), false);
    let mut columns: Option<Vec<Column>> = None;
    for (number, text) in (1..).zip(input.lines()) {
        let place = || format!("{}: line {number}", if path == "-" { Path::new("the plan") } else { path }.display());
        let text = text.within(place)?;
        let text = text.trim_start_matches('\u{feff}').trim();
        let Some(line) = (!text.is_empty()).then(|| Line::parse(text)).transpose().within(place)? else { continue };
        if wanted.is_empty() || missing.remove(&line.index) {
            let view = line.open(engine, &args.view.0, &sources).within(place)?;
            any = true;
            match &columns {
                _ if view.header().is_empty() => view.write_rows(0..1, &out)?,
                None => {
                    columns = Some(view.columns().cloned().collect());
                    view.write(0..1, &out)?;
                }
                Some(first) => {
                    ensure!(view.columns().eq(first), "{}: its header is not that of the lines before it", place());
                    view.write_rows(0..1, &out)?;
                }
            }
        }
    }
    if let Some(split) = missing.first() {
        return Err(Error::usage(format_args!("--split {split}: the plan has no such line")));
    }
    // A job array that asks for a line past the end must not look as if it had read an empty split.
    ensure!(any, "{}: the plan has no lines", path.display());
    Ok(())
}
