//! `splitfs import`

use std::path::PathBuf;
use std::time::Duration;

use indicatif::ProgressBar;
use parking_lot::Mutex;

use super::common::{self, Resources};
use super::view_args::ViewArgs;
use crate::error::{Error, Result};
use crate::import::writer::{BlockSize, Sizes};
use crate::import::{self, Progress, Request};
use crate::view::option_table::{Scope, VIEW_OPTIONS};
use crate::view::spelling::parse_size;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum InputFormat {
    #[value(alias = "pig")]
    Tsv,
    Csv,
    #[value(alias = "ndjson")]
    Jsonl,
}

impl InputFormat {
    fn suffix(self) -> &'static str {
        match self {
            Self::Tsv => "tsv",
            Self::Csv => "csv",
            Self::Jsonl => "jsonl",
        }
    }
}

/// Shows the VIEW options as they apply to an import. Those that do not are still parsed, to be refused with a reason.
fn as_input(option: clap::Arg) -> clap::Arg {
    let scope = VIEW_OPTIONS.iter().find(|known| option.get_id() == known.name).map(|known| known.scope);
    match option.get_id().as_str() {
        _ if matches!(scope, Some(Scope::Cut | Scope::Output)) => option.hide(true),
        "header" => option.hide(true),
        "schema" => option.help_heading(None).help(
            "The new table's columns, as in a:int,r:record(x:string) [default: the source's own; untyped ones are strings]",
        ),
        "bytes" => option.help("How JSON Lines holds bytes values [default: base64]"),
        _ => option,
    }
}

#[derive(clap::Args)]
#[command(mut_args = as_input, override_usage = "splitfs import [OPTIONS] <SOURCE>... <TABLE>")]
pub(super) struct Args {
    // One list, because clap would allow no option between a list and a last argument.
    /// Text, JSON Lines, tables or TFiles, or - for standard input; and last the table to make, which must not exist
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[arg(
        long,
        value_name = "HINT",
        help = "The column groups, as in [a,b];[c] compress by lzo [default: the source's own]"
    )]
    storage: Option<String>,
    /// Make a sorted table; rows with equal keys keep their order
    #[arg(long, value_name = "COLUMNS")]
    sort_by: Option<String>,
    /// Put at most N rows in a part [default: parts of about 1G]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    part_rows: Option<u64>,
    /// End each block at this size before compression
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "1M")]
    block_size: u64,
    /// End each block at about this size after compression, as Zebra does
    #[arg(long, value_name = "SIZE", value_parser = parse_size, conflicts_with = "block_size")]
    stored_block_size: Option<u64>,
    /// What the text is; needed for standard input [default: by each file's name]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    input_format: Option<InputFormat>,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    view: ViewArgs,
}

pub(super) fn run(args: Args) -> Result<()> {
    import::clean_up_on_signals()?;
    let engine = args.resources.engine();
    let block = args.stored_block_size.map_or(BlockSize::Raw(args.block_size), BlockSize::Stored);
    let Args { paths: mut sources, storage, sort_by, part_rows, input_format, view: ViewArgs(mut view), .. } = args;
    let schema = view.source.schema.take();
    let table = sources.pop().filter(|table| !sources.is_empty() && table.as_os_str() != "-");
    let table = table.ok_or_else(|| Error::usage("import takes one or more sources, and then the table to make"))?;
    let sizes = Sizes { block, part_rows };
    let request = Request {
        sources,
        table,
        input_suffix: input_format.map(InputFormat::suffix),
        schema,
        storage,
        sort_by,
        sizes,
        view,
    };
    let bar = Mutex::new(ProgressBar::hidden());
    let rows = import::import(&engine, &request, &|progress| {
        let mut bar = bar.lock();
        match progress {
            Progress::Rows(rows) => bar.inc(rows),
            Progress::Pass(name, rows) => {
                bar.finish_and_clear();
                *bar = common::progress(rows, &format!("{name}, {{human_pos}} rows"));
                bar.enable_steady_tick(Duration::from_millis(200));
            }
        }
    });
    bar.lock().finish_and_clear();
    let rows = rows?;
    log::info!("{}: {rows} rows", request.table.display());
    Ok(())
}
