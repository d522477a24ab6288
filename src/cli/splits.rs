//! `splitfs splits`

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use super::common::{self, Resources};
use super::table::table;
use super::view_args::ViewArgs;
use crate::error::{Context, Result};
use crate::source::Rows;
use crate::view::{Purpose, View};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Tables, TFiles, logs or text, read end to end
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// Print one object a line, which `cat --plan` can read
    #[arg(long)]
    json: bool,
    /// Add each split's rows; this reads a table's indexes, and all of any text
    #[arg(long)]
    resolve: bool,
    #[command(flatten)]
    view: ViewArgs,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let view = View::open_in(&Resources::default().engine(), &args.sources, &args.view.0, Purpose::Stream)?;
    if !args.json {
        return common::print(for_people(&view, args.resolve)?.as_bytes());
    }
    let mut out = BufWriter::with_capacity(1 << 16, common::stdout()?);
    (0..view.split_count()).try_for_each(|split| view.write_plan_line(split, args.resolve, &mut out))?;
    out.flush().within(|| "the output")
}

fn for_people(view: &View, resolve: bool) -> Result<String> {
    let rows = view.source().properties.rows;
    let counts = [("first row", resolve && rows.are_numbered()), ("rows", resolve && rows != Rows::None)];
    let counts: Vec<_> = counts.into_iter().filter_map(|(heading, shown)| shown.then_some(heading)).collect();
    let mut rows = Vec::new();
    for split in 0..view.split_count() {
        let counted = if resolve { view.count(split)? } else { None };
        let mut lead = vec![view.name(split).to_string_lossy().into_owned()];
        lead.extend(
            counted.iter().flat_map(|counted| [counted.first_row, Some(counted.rows)]).flatten().map(|n| n.to_string()),
        );
        let mut places: Vec<_> = view
            .locations(split)?
            .iter()
            .map(|it| [it.offset.to_string(), it.length.to_string(), it.path.display().to_string()])
            .collect();
        places.resize(places.len().max(1), Default::default());
        // A split's further segments go on lines of their own.
        for place in places {
            rows.push([std::mem::replace(&mut lead, vec![String::new(); 1 + counts.len()]), place.to_vec()].concat());
        }
    }
    Ok(table(&[&["name"], &counts[..], &["offset", "length", "path"]].concat(), &rows, ""))
}
