//! `splitfs import`

use std::path::PathBuf;
use std::time::Duration;

use indicatif::ProgressBar;
use parking_lot::Mutex;

use super::common::{self, Memory};
use crate::error::{Error, Result};
use crate::import::writer::{BlockSize, Sizes};
use crate::import::{self, InputFormat, Progress, Request};
use crate::view::Options;
use crate::view::options::parse_size;

/// Shows the VIEW options as they apply to an import. Those that do not are still parsed, to be refused with a reason.
fn as_input(option: clap::Arg) -> clap::Arg {
    match option.get_id().as_str() {
        "split_size" | "splits" | "split_rows" | "format" | "header" | "null" | "shuffle_key" | "row_id"
        | "tag_split" | "tag_path" | "tag_file" => option.hide(true),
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
    /// The columns, as in a:int,r:record(x:string) [default: the source's own; untyped ones are strings]
    #[arg(long, value_name = "SCHEMA")]
    schema: Option<String>,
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
    memory: Memory,
    #[command(flatten)]
    view: Options,
}

pub(super) fn run(args: Args) -> Result<()> {
    import::clean_up_on_signals();
    args.memory.apply();
    let block = args.stored_block_size.map_or(BlockSize::Raw(args.block_size), BlockSize::Stored);
    let Args { paths: mut sources, schema, storage, sort_by, part_rows, input_format, view, .. } = args;
    let table = sources.pop().filter(|table| !sources.is_empty() && table.as_os_str() != "-");
    let table = table.ok_or_else(|| Error::usage("import takes one or more sources, and then the table to make"))?;
    let sizes = Sizes { block, part_rows };
    let request = Request { sources, table, input_format, schema, storage, sort_by, sizes, view };
    let bar = Mutex::new(ProgressBar::hidden());
    let rows = import::import(&request, &|progress| {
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
