//! Opening what is to be imported, so that its rows come as datums in a known order.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{InputFormat, Request, schema};
use crate::error::{Context, Error, Result};
use crate::output::text::{BytesAs, Format};
use crate::scan::Entry;
use crate::source::Table as _;
use crate::source::text::{Input, Text};
use crate::value::coerce::json;
use crate::value::{Column, Type};
use crate::view::open::Listing;
use crate::view::options::Kind;
use crate::view::{Options, View};

const STDIN: &str = "-";

pub(super) struct ImportSource {
    pub(super) view: View,
    /// Of the new table.
    pub(super) columns: Vec<Column>,
    /// For each of them, its position in a row.
    pub(super) order: Vec<usize>,
    /// If it is there, the view's rows are lines for it to read.
    pub(super) json: Option<json::Format>,
}

/// Fails for the first of `options` that is given.
fn refuse(options: &[(&str, bool)], why: &str) -> Result<()> {
    let given = options.iter().find(|(_, given)| *given);
    given.map_or(Ok(()), |(name, _)| Err(Error::usage(format_args!("{name} {why}"))))
}

fn refuse_output_options(Options { plan, rows, .. }: &Options) -> Result<()> {
    let cuts = [
        ("--split-size", plan.split_size.is_some()),
        ("--splits", plan.splits.is_some()),
        ("--split-rows", plan.split_rows.is_some()),
    ];
    refuse(&cuts, "cuts a table when it is read; import takes --part-rows and --block-size")?;
    refuse(&[("--format", rows.format.is_some())], "is for writing text; import takes --input-format")?;
    refuse(&[("--null", rows.null.is_some())], "is for writing text; import takes --input-null")?;
    let added = [
        ("--shuffle-key", rows.shuffle_key.is_some()),
        ("--row-id", rows.row_id),
        ("--tag-split", rows.tag_split),
        ("--tag-path", rows.tag_path),
        ("--tag-file", rows.tag_file),
    ];
    refuse(&added, "adds a column, which import does not; pipe `splitfs cat --format jsonl` into `splitfs import -`")
}

/// The given schema and its order among `own`, or else the schema of `own`.
fn settle(given: Option<Vec<Column>>, own: &[Column]) -> Result<(Vec<Column>, Vec<usize>)> {
    match given {
        Some(columns) => schema::match_up(&columns, own).map(|order| (columns, order)),
        None => Ok((schema::of_source(own)?, (0..own.len()).collect())),
    }
}

struct Opening {
    roots: Vec<PathBuf>,
    options: Options,
    given: Option<Vec<Column>>,
    /// What messages name.
    name: PathBuf,
}

impl Opening {
    fn view(&mut self, kind: Kind, source: Arc<dyn crate::source::Table>, format: Format) -> Result<View> {
        self.options.rows.format = Some(format);
        View::of_source(self.roots.clone(), kind, source, &self.options, false)
    }

    fn table(mut self, listing: Listing) -> Result<ImportSource> {
        let (kind, source) = (listing.kind, listing.open(&self.options.source)?);
        if !source.has_rows() {
            return Err(Error::usage("YARN logs have no rows; pipe `splitfs cat` into `splitfs import -`"))
                .in_file(&self.name);
        }
        let view = self.view(kind, source, Format::Tsv)?;
        let (columns, order) = settle(self.given, view.reader().columns()).in_file(&self.name)?;
        Ok(ImportSource { view, columns, order, json: None })
    }

    /// The names of text that has none: `$0`, `$1`, ...
    fn positions(&self, text: &Text) -> Result<Vec<Column>> {
        let positions = |count: usize| (0..count).map(|at| Column::new(format!("${at}"), Type::String)).collect();
        match &self.given {
            None if self.roots.is_empty() => {
                Err(Error::usage("give --schema or --input-header, to say what its columns are")).in_file(&self.name)
            }
            None => text.positional_columns(),
            Some(columns) => Ok(positions(columns.len())),
        }
    }

    fn delimited(mut self, text: Text) -> Result<ImportSource> {
        let mut fields = text.columns().to_vec();
        let entries = match &self.options.rows.columns {
            Some(list) => Entry::parse_list(list, &fields, |name| text.special_column(name))?,
            None if fields.is_empty() => Entry::all(&self.positions(&text)?),
            None => Entry::all(&fields),
        };
        let own: Vec<_> = entries.iter().map(|entry| entry.column.clone()).collect();
        let (columns, order) = settle(self.given.take(), &own).in_file(&self.name)?;
        let width = entries.iter().map(|entry| entry.path[0] + 1).max().unwrap_or(0);
        fields.extend((fields.len()..width).map(|at| Column::new(format!("${at}"), Type::String)));
        // A field that is wanted once, and whole, is read as its new type. Others are converted later.
        let mut uses = vec![0; fields.len()];
        for entry in &entries {
            uses[entry.path[0]] += 1;
        }
        for (column, Entry { path, keys, .. }) in columns.iter().zip(order.iter().map(|at| &entries[*at])) {
            if path.len() == 1 && keys.is_none() && uses[path[0]] == 1 {
                fields[path[0]].ty = column.ty.clone();
            }
        }
        let view = self.view(Kind::Text, Arc::new(text.with_columns(fields)), Format::Tsv)?;
        Ok(ImportSource { view, columns, order, json: None })
    }

    fn json_lines(mut self, text: Text) -> Result<ImportSource> {
        let source = &self.options.source;
        let delimited = [
            ("--delimiter", source.delimiter.is_some()),
            ("--quote", source.quote.is_some()),
            ("--escape", source.escape.is_some()),
            ("--input-null", source.input_null.is_some()),
            ("--ragged", source.ragged),
            ("--input-header", source.input_header),
            ("--record-delimiter", source.record_delimiter.is_some()),
        ];
        refuse(&delimited, "is not for JSON Lines").in_file(&self.name)?;
        let columns = self.given.take().ok_or_else(|| Error::usage("JSON Lines needs --schema")).in_file(&self.name)?;
        let chosen = self.options.rows.columns.take();
        let mut keys: Vec<_> = chosen.as_ref().map_or_else(
            || columns.clone(),
            |list| list.split(',').map(|key| Column::new(key.trim(), Type::String)).collect(),
        );
        if keys.iter().map(|key| &key.name).collect::<std::collections::HashSet<_>>().len() < keys.len() {
            return Err(Error::usage("--columns names a key of JSON Lines twice"));
        }
        let order = schema::match_up(&columns, &keys).in_file(&self.name)?;
        for (column, at) in columns.iter().zip(&order) {
            keys[*at].ty = column.ty.clone();
        }
        let json = json::Format::new(&keys, chosen.is_some(), self.options.rows.bytes.take() != Some(BytesAs::Text));
        Ok(ImportSource { view: self.view(Kind::Text, Arc::new(text), Format::Raw)?, columns, order, json: Some(json) })
    }
}

impl ImportSource {
    pub(super) fn open(request: &Request) -> Result<Self> {
        refuse_output_options(&request.view)?;
        let given = request.schema.as_deref().map(schema::given).transpose()?;
        let (options, suffix) = (request.view.clone(), request.input_format.map(InputFormat::suffix));
        let mut opening = Opening { roots: Vec::new(), options, given, name: "standard input".into() };
        let header = std::mem::take(&mut opening.options.rows.header);
        let not_json = [("--bytes", opening.options.rows.bytes.is_some())];
        let mut text = if request.sources.iter().any(|source| source.as_os_str() == STDIN) {
            refuse(&[(STDIN, request.sources.len() > 1)], "must be the only source")?;
            let suffix = suffix.ok_or_else(|| Error::usage("standard input needs --input-format"))?;
            Text::open(&[], vec![(0, Input::stdin(suffix))], opening.options.source.text()?)?
        } else {
            let listing = Listing::of(&request.sources, opening.options.source.kind)?;
            (opening.roots, opening.name) = (listing.roots.clone(), listing.roots[0].clone());
            if listing.kind != Kind::Text {
                refuse(&not_json, "is for JSON Lines")?;
                refuse(&[("--input-format", suffix.is_some())], "is for text").in_file(&opening.name)?;
                return opening.table(listing);
            }
            listing.open_text(&opening.options.source, suffix)?
        };
        let json = text.suffixes().filter(|suffix| *suffix == "jsonl").count();
        if json > 0 && json < text.suffixes().count() {
            let cause = "some files are JSON Lines and some are not; if they are all alike, give --input-format";
            return Err(Error::usage(cause)).in_file(&opening.name);
        }
        if json > 0 || suffix == Some("jsonl") {
            return opening.json_lines(text);
        }
        refuse(&not_json, "is for JSON Lines")?;
        if header && let Some(headed) = text.headed() {
            text = headed?;
        }
        opening.delimited(text)
    }

    /// The files whose permissions guard its rows. A pipe has none.
    pub(super) fn guards(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.view.files().iter().map(|file| file.path().to_owned()).collect();
        if self.view.roots().is_empty() {
            let stdin = Path::new("/proc/self/fd/0");
            paths.extend(stdin.read_link().ok().filter(|path| path.is_file()));
        } else if paths.is_empty() {
            paths.extend_from_slice(self.view.roots());
        }
        paths
    }

    /// Its storage hint, if it is one Zebra table.
    pub(super) fn hint(&self) -> Option<String> {
        self.view.source().attributes().into_iter().find_map(|(name, value)| (name == "storage").then_some(value))
    }
}
