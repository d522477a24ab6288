//! Opening what is to be imported, so that its rows come as datums in a known order.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Request, schema};
use crate::engine::Engine;
use crate::error::{Context, Error, Result};
use crate::output::{BytesAs, Format};
use crate::scan::{Entry, EntryKind};
use crate::source::text::{self, Input, Text};
use crate::source::{Kind, Listing, Partitions, Rows, Source};
use crate::value::coerce::{json, match_up};
use crate::value::{Column, Type};
use crate::view::option_table::Scope;
use crate::view::{Options, Purpose, View};

const STDIN: &str = "-";

pub(super) struct ImportSource {
    pub(super) view: View,
    /// Of the new table.
    pub(super) columns: Vec<Column>,
    /// For each of them, its position in a row.
    pub(super) order: Vec<usize>,
    pub(super) json: Option<JsonLines>,
}

/// For a view that has a line of JSON in place of the table's own columns.
pub(super) struct JsonLines {
    pub(super) format: json::Format,
    /// How many columns come before the line.
    pub(super) added: usize,
}

fn refuse(options: &Options, scope: Scope, why: &str) -> Result<()> {
    options.first_given(&[scope]).map_or(Ok(()), |name| Err(Error::usage(format_args!("--{name} {why}"))))
}

/// What a row has besides the source's own columns.
#[derive(Default)]
struct Extras {
    added: Vec<Column>,
    partitions: Vec<Column>,
}

impl Extras {
    /// Those of `columns` that are none of these.
    fn others(&self, columns: &[Column]) -> Vec<Column> {
        let is_extra = |column: &Column| self.added.iter().chain(&self.partitions).any(|it| it.name == column.name);
        columns.iter().filter(|column| !is_extra(column)).cloned().collect()
    }

    fn around(&self, own: &[Column]) -> Vec<Column> {
        [&self.added, own, &self.partitions].concat()
    }

    /// The new table's columns, and the position of each in a row. A `given` schema has all the columns of a row; or
    /// else it has the `own` ones, and any others by their names.
    fn settle(&self, given: Option<&[Column]>, own: &[Column]) -> Result<(Vec<Column>, Vec<usize>)> {
        const ADVICE: &str = "to choose among them, give --columns";
        let row = self.around(own);
        let Some(given) = given else { return Ok((schema::of_source(&row)?, (0..row.len()).collect())) };
        if given.len() == row.len() {
            return Ok((given.to_vec(), match_up(given, &row, ADVICE)?));
        }
        let mut own_order = match_up(&self.others(given), own, ADVICE)?.into_iter().map(|at| self.added.len() + at);
        let left_out = |extras: &[Column]| -> Vec<Column> {
            extras.iter().filter(|extra| given.iter().all(|column| column.name != extra.name)).cloned().collect()
        };
        let columns = [&left_out(&self.added), given, &left_out(&self.partitions)].concat();
        let mut order = Vec::new();
        for column in &columns {
            let is_extra = |at: &usize| !(self.added.len()..self.added.len() + own.len()).contains(at);
            order.extend(
                (0..row.len()).filter(is_extra).find(|at| row[*at].name == column.name).or_else(|| own_order.next()),
            );
        }
        Ok((schema::of_source(&columns)?, order))
    }
}

struct Opening {
    engine: Arc<Engine>,
    roots: Vec<PathBuf>,
    partitions: Partitions,
    options: Options,
    given: Option<Vec<Column>>,
    /// What messages name.
    name: PathBuf,
}

impl Opening {
    fn view(&self, source: Arc<Source>, format: Format) -> Result<View> {
        View::of_source(source, &self.options.clone().format(format), Purpose::Import)
    }

    fn text_source(&self, text: Arc<Text>) -> Result<Arc<Source>> {
        Source::new(&self.engine, self.roots.clone(), Kind::TEXT, text, self.partitions.clone(), None)
    }

    fn extras(&self, source: &Source) -> Extras {
        let id_type = source.properties.rows.id_type();
        let partitions = if self.options.rows.columns.is_some() { &[] } else { source.partition_columns() };
        Extras { added: self.options.rows.added().columns(id_type), partitions: partitions.to_vec() }
    }

    /// The columns in `--schema` that stand for the source's own.
    fn given_own(&self, extras: &Extras) -> Option<Vec<Column>> {
        self.given.as_deref().map(|given| extras.others(given))
    }

    fn table(self, source: Arc<Source>) -> Result<ImportSource> {
        if source.properties.rows == Rows::None {
            let cause = format!("{} have no rows; pipe `splitfs cat` into `splitfs import -`", source.kind.description);
            return Err(Error::usage(cause)).in_file(&self.name);
        }
        let (extras, view) = (self.extras(&source), self.view(source, Format::Tsv)?);
        let row: Vec<_> = view.columns().cloned().collect();
        let own = &row[extras.added.len()..row.len() - extras.partitions.len()];
        let (columns, order) = extras.settle(self.given.as_deref(), own).in_file(&self.name)?;
        Ok(ImportSource { view, columns, order, json: None })
    }

    /// The names of text that has none: `$0`, `$1`, ...
    fn positions(&self, text: &Text, extras: &Extras) -> Result<Vec<Column>> {
        match self.given_own(extras) {
            None if self.roots.is_empty() => {
                Err(Error::usage("give --schema or --input-header, to say what its columns are")).in_file(&self.name)
            }
            None => text.positional_columns(),
            Some(columns) => Ok(text::positions(columns.len())),
        }
    }

    fn delimited(self, text: Text) -> Result<ImportSource> {
        let untyped = self.text_source(Arc::new(text.clone()))?;
        let (extras, mut fields) = (self.extras(&untyped), untyped.own_columns().to_vec());
        let entries = match &self.options.rows.columns {
            Some(list) => untyped.entries(list)?,
            None if fields.is_empty() => Entry::all(&self.positions(&text, &extras)?),
            None => Entry::all(&fields),
        };
        let own: Vec<_> = entries.iter().map(|entry| entry.column.clone()).collect();
        let (columns, order) = extras.settle(self.given.as_deref(), &own).in_file(&self.name)?;
        let stored = || entries.iter().filter(|entry| entry.kind == EntryKind::Stored);
        let width = stored().map(|entry| entry.path[0] + 1).max().unwrap_or(0);
        fields.extend(text::positions(width).into_iter().skip(fields.len()));
        // A field that is wanted once, and whole, is read as its new type. Others are converted later.
        let mut uses = vec![0; fields.len()];
        for entry in stored() {
            uses[entry.path[0]] += 1;
        }
        for (column, at) in columns.iter().zip(&order) {
            if let Some(Entry { kind: EntryKind::Stored, path, keys: None, .. }) =
                at.checked_sub(extras.added.len()).and_then(|at| entries.get(at))
                && let [field] = path[..]
                && uses[field] == 1
            {
                fields[field].ty = column.ty.clone();
            }
        }
        let view = self.view(self.text_source(Arc::new(text.with_columns(fields)))?, Format::Tsv)?;
        Ok(ImportSource { view, columns, order, json: None })
    }

    fn json_lines(mut self, text: Text) -> Result<ImportSource> {
        refuse(&self.options, Scope::Delimited, "is not for JSON Lines").in_file(&self.name)?;
        let (source, chosen) = (self.text_source(Arc::new(text))?, self.options.rows.columns.take());
        let extras = self.extras(&source);
        let given =
            self.given_own(&extras).ok_or_else(|| Error::usage("JSON Lines needs --schema")).in_file(&self.name)?;
        let mut keys: Vec<_> = match &chosen {
            Some(list) => list.split(',').map(|key| Column::new(key.trim(), Type::String)).collect(),
            None => given,
        };
        if keys.iter().map(|key| &key.name).collect::<HashSet<_>>().len() < keys.len() {
            return Err(Error::usage("--columns names a key of JSON Lines twice"));
        }
        let (columns, order) = extras.settle(self.given.as_deref(), &keys).in_file(&self.name)?;
        for (column, at) in columns.iter().zip(&order) {
            if let Some(key) = at.checked_sub(extras.added.len()).and_then(|at| keys.get_mut(at)) {
                key.ty = column.ty.clone();
            }
        }
        let format = json::Format::new(&keys, chosen.is_some(), self.options.rows.bytes.take() != Some(BytesAs::Text));
        let json = Some(JsonLines { format, added: extras.added.len() });
        Ok(ImportSource { view: self.view(source, Format::Raw)?, columns, order, json })
    }

    fn refuse_bytes(&self) -> Result<()> {
        self.options.rows.bytes.map_or(Ok(()), |_| Err(Error::usage("--bytes is for JSON Lines")))
    }
}

impl ImportSource {
    pub(super) fn open(engine: &Arc<Engine>, request: &Request) -> Result<Self> {
        refuse(&request.view, Scope::Cut, "cuts a table when it is read; import takes --part-rows and --block-size")?;
        refuse(&request.view, Scope::Output, "is for writing text; import takes --input-format and --input-null")?;
        let (suffix, reading) = (request.input_suffix, request.view.source.reading()?);
        let mut opening = Opening {
            engine: Arc::clone(engine),
            roots: Vec::new(),
            partitions: Partitions::default(),
            options: request.view.clone().header(false),
            given: request.schema.as_deref().map(schema::given).transpose()?,
            name: "standard input".into(),
        };
        let mut text = if request.sources.iter().any(|source| source.as_os_str() == STDIN) {
            if request.sources.len() > 1 {
                return Err(Error::usage("- must be the only source"));
            }
            let suffix = suffix.ok_or_else(|| Error::usage("standard input needs --input-format"))?;
            Text::open(engine, &[], vec![(0, Input::stdin(engine, suffix))], reading.text)?
        } else {
            let listing = Listing::of(engine, &request.sources, reading.kind)?;
            (opening.roots, opening.name) = (listing.roots.clone(), listing.roots[0].clone());
            if listing.kind != Kind::TEXT {
                opening.refuse_bytes()?;
                if suffix.is_some() {
                    return Err(Error::usage("--input-format is for text")).in_file(&opening.name);
                }
                return opening.table(listing.open(&reading)?);
            }
            opening.partitions = listing.partitions(&reading)?;
            text::open_listing(&listing, &reading, suffix)?
        };
        let json = text.suffixes().filter(|suffix| *suffix == "jsonl").count();
        if json > 0 && json < text.suffixes().count() {
            let cause = "some files are JSON Lines and some are not; if they are all alike, give --input-format";
            return Err(Error::usage(cause)).in_file(&opening.name);
        }
        if json > 0 || suffix == Some("jsonl") {
            return opening.json_lines(text);
        }
        opening.refuse_bytes()?;
        if request.view.rows.header
            && let Some(headed) = text.with_headers()
        {
            text = headed?;
        }
        opening.delimited(text)
    }

    /// The files whose permissions guard its rows. A pipe has none.
    pub(super) fn guards(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.view.files().iter().map(|file| file.path().to_owned()).collect();
        if self.view.source().roots.is_empty() {
            let stdin = Path::new("/proc/self/fd/0");
            paths.extend(stdin.read_link().ok().filter(|path| path.is_file()));
        } else if paths.is_empty() {
            paths.extend_from_slice(&self.view.source().roots);
        }
        paths
    }

    /// Its storage hint, if it is one Zebra table.
    pub(super) fn hint(&self) -> Option<String> {
        self.view
            .source()
            .properties
            .attributes
            .iter()
            .find(|(name, _)| *name == "storage")
            .map(|(_, hint)| hint.clone())
    }
}
