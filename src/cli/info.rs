//! `splitfs info`

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use indicatif::HumanBytes;
use serde_json::Value;

use super::common;
use super::table::table;
use crate::error::{Printable, Result};
use crate::row::{Column, schema_text};
use crate::split::Facts;
use crate::view::open::Listing;
use crate::view::options::RowOptions;
use crate::view::{Options, View};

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
    #[command(flatten)]
    view: Options,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let listing = Listing::of(&args.sources, args.view.source.kind)?;
    let (roots, kind) = (listing.roots.clone(), listing.kind);
    let source = listing.open(&args.view.source)?;
    // Only a view needs to read every group that it shows, so none is made unless options ask for one.
    let mut columns: Vec<Column> = source.columns().to_vec();
    if args.view.rows != RowOptions::default() {
        columns =
            View::of_source(roots.clone(), kind, Arc::clone(&source), &args.view, false)?.columns().cloned().collect();
    }

    let mut facts = Facts::new();
    facts.insert("source".into(), roots.iter().map(|root| root.to_string_lossy()).collect::<Vec<_>>().join(",").into());
    facts.insert("kind".into(), source.kind().into());
    facts.insert("schema".into(), schema_text(&columns).into());
    facts.extend(source.describe()?);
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
