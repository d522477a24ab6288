//! `splitfs info`

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use indicatif::HumanBytes;
use serde_json::Value;

use super::common::{self, Resources};
use super::duckdb;
use super::table::table;
use super::view_args::ViewArgs;
use crate::error::{Printable, Result, ensure};
use crate::source::Facts;
use crate::value::{Column, schema_text};
use crate::view::options::RowOptions;
use crate::view::{Purpose, View, open_source};

/// People see this many lines of a long list.
const SHOWN: usize = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A table, TFile, logs or text; several are described as one
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print only the columns, for another program that reads the view's jsonl, or its --format
    #[arg(long, value_name = "DIALECT", conflicts_with = "json")]
    schema_as: Option<Dialect>,
    #[command(flatten)]
    view: ViewArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Dialect {
    #[value(help = "The columns= argument of DuckDB's read_json and read_csv")]
    Duckdb,
    #[value(help = "A select list over those columns that makes bytes BLOBs, and types the JSON in a CSV field")]
    DuckdbSelect,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let source = open_source(&Resources::default().engine(), &args.sources, &args.view.0)?;
    // Only a view needs to read every group that it shows, so none is made unless options ask for one.
    let mut columns: Vec<Column> = source.columns.clone();
    if args.view.0.rows != RowOptions::default() {
        columns = View::of_source(Arc::clone(&source), &args.view.0, Purpose::Stream)?.columns().cloned().collect();
    }
    if let Some(dialect) = args.schema_as {
        ensure!(
            !source.own_columns().is_empty() || args.view.0.rows.columns.is_some() || args.view.0.rows.header,
            "{}: it has no named columns; for text, give --input-header or --columns '$0,$1'",
            args.sources[0].display()
        );
        let sql = match dialect {
            Dialect::Duckdb => duckdb::columns(&columns, &args.view.0.rows),
            Dialect::DuckdbSelect => duckdb::select(&columns, &args.view.0.rows),
        };
        return common::print(format!("{sql}\n").as_bytes());
    }

    let mut facts = Facts::new();
    facts.insert(
        "source".into(),
        source.roots.iter().map(|root| root.to_string_lossy()).collect::<Vec<_>>().join(",").into(),
    );
    facts.insert("kind".into(), source.kind.name.into());
    facts.insert("schema".into(), schema_text(&columns).into());
    facts.extend(source.table.describe()?);
    let partitions = source.partition_columns();
    if !partitions.is_empty() {
        facts.insert("partitions".into(), partitions.iter().map(|column| column.name.as_str()).collect());
    }
    if args.json {
        facts.insert("columns".into(), serde_json::to_value(columns)?);
        return common::print(format!("{}\n", Value::from(facts)).as_bytes());
    }
    common::print(for_people(&facts).as_bytes())
}

fn cell(name: &str, value: &Value) -> String {
    match value {
        Value::Number(bytes) if name == "bytes" => HumanBytes(bytes.as_u64().unwrap_or(0)).to_string(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(|item| cell(name, item)).collect::<Vec<_>>().join(","),
        Value::Bool(truth) => if *truth { "yes" } else { "no" }.to_owned(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn for_people(facts: &Facts) -> String {
    let label = |name: &str| if name == "bytes" { "size".to_owned() } else { name.to_owned() };
    let mut text = String::new();
    for (name, value) in facts {
        let list: Vec<&Facts> = value.as_array().into_iter().flatten().filter_map(Value::as_object).collect();
        let Some(first) = list.first() else {
            let shown = Some(cell(name, value)).filter(|shown| !shown.is_empty()).unwrap_or_else(|| "none".to_owned());
            writeln!(text, "{:10} {}", label(name) + ":", Printable(shown)).expect("a string takes any write");
            continue;
        };
        let headings: Vec<String> = first.keys().map(|name| label(name)).collect();
        let rows: Vec<Vec<String>> =
            list.iter().take(SHOWN).map(|item| item.iter().map(|(name, value)| cell(name, value)).collect()).collect();
        let body = table(&headings.iter().map(String::as_str).collect::<Vec<_>>(), &rows, "  ");
        let more = if list.len() > SHOWN {
            format!("  and {} more; --json lists them all\n", list.len() - SHOWN)
        } else {
            String::new()
        };
        write!(text, "{:10} {}\n{body}{more}", format!("{name}:"), list.len()).expect("a string takes any write");
    }
    text
}
