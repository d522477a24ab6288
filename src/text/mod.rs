//! Delimited text: PigStorage's output and CSV files, plain or compressed, cut as Hadoop cuts them.

pub(crate) mod convert;
mod cutter;
mod file;
mod input;
pub(crate) mod pig_schema;
mod pin;
mod plan;
mod prelude;
mod reader;
mod sniff;
mod syntax;

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::file::TextFile;
pub(crate) use self::input::{Head, Input};
pub(crate) use self::pin::restore;
use crate::error::{Context, Error, ErrorKind, Result, ensure};
use crate::file::SourceFile;
use crate::row::{Column, Entry, Type, schema_text};
use crate::split::{Counted, Facts, Fault, Location, PlanRequest, Reader, Request, Segment, Source, Split};
use crate::{limits, workers};

pub(crate) const KIND: &str = "text";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charset {
    /// Even a UTF-16 byte order mark is data.
    Unchanged,
    Named(&'static encoding_rs::Encoding),
}

/// How to read text. `None` leaves it to the file.
#[derive(Clone, Debug, Default)]
pub(crate) struct TextOptions {
    pub(crate) delimiter: Option<u8>,
    #[expect(clippy::option_option, reason = "not given, given as none, or given as a byte")]
    pub(crate) quote: Option<Option<u8>>,
    pub(crate) input_header: Option<bool>,
    pub(crate) skip_lines: Option<u64>,
    pub(crate) record_delimiter: Option<Vec<u8>>,
    pub(crate) encoding: Option<Charset>,
}

/// The header that every file must have.
#[derive(Clone, Serialize, Deserialize)]
struct Header {
    names: Vec<String>,
    line: Vec<u8>,
    delimiter: u8,
    /// The file that it was found in, for messages.
    origin: String,
}

pub(crate) struct Text {
    files: Vec<TextFile>,
    options: Arc<TextOptions>,
    columns: Vec<Column>,
    header: Option<Header>,
    /// The `.pig_schema` files, and the file that the header came from.
    schema_files: Vec<Arc<SourceFile>>,
    /// Whether the columns come from a schema, and not from a header.
    typed: bool,
    suffix: &'static str,
}

impl Text {
    /// `roots` are the files and directories that `inputs` were found in.
    pub(crate) fn open(roots: &[PathBuf], inputs: Vec<Input>, options: TextOptions) -> Result<Self> {
        let (mut schema_files, mut columns): (Vec<Arc<SourceFile>>, Vec<Column>) = Default::default();
        let mut seen = HashSet::new();
        let directories =
            roots.iter().map(|root| if root.is_dir() { root } else { root.parent().unwrap_or(Path::new("/")) });
        for path in
            directories.filter(|directory| seen.insert(*directory)).map(|directory| directory.join(pig_schema::NAME))
        {
            if path.symlink_metadata().is_err() {
                continue;
            }
            let file = SourceFile::stat(path)?;
            let found = file.read_description().and_then(|json| pig_schema::parse(&json)).in_file(file.path())?;
            if let Some(first) = schema_files.first().filter(|_| found != columns) {
                let (ours, theirs) = (file.path().display(), first.path().display());
                return Err(Error::data(format_args!(
                    "{ours} has {}, but {theirs} has {}",
                    schema_text(&found),
                    schema_text(&columns)
                )));
            }
            schema_files.push(file);
            columns = found;
        }
        let first = inputs.first().map_or("txt", |input| input.suffix);
        let suffix = if inputs.iter().all(|input| input.suffix == first) { first } else { "txt" };
        let listed = Self {
            files: Vec::new(),
            options: Arc::default(),
            typed: !columns.is_empty(),
            columns,
            header: None,
            schema_files,
            suffix,
        };
        listed.with_inputs((0..).zip(inputs), options)
    }

    /// The same source, with these files read in this way.
    fn with_inputs(&self, inputs: impl Iterator<Item = (u64, Input)>, options: TextOptions) -> Result<Self> {
        let (has_header, options) = (options.input_header == Some(true), Arc::new(options));
        let mut this = Self {
            files: inputs.map(|(number, input)| TextFile::new(input, number, &options, has_header)).collect(),
            options,
            columns: self.columns.clone(),
            header: self.header.clone(),
            schema_files: self.schema_files.clone(),
            ..*self
        };
        for file in this.files.iter().filter(|_| has_header && self.header.is_none()) {
            let prelude = file.prelude()?;
            prelude.doubt.clone().map_or(Ok(()), Err).in_file(file.input.path())?;
            let Some(header) = &prelude.header else { continue };
            let (names, line, origin) =
                (header.names.clone(), header.line.clone(), file.input.path().display().to_string());
            if !this.typed {
                this.columns = names.iter().map(|name| Column::new(name, Type::String)).collect();
            }
            this.schema_files.extend(file.input.file().cloned());
            this.header = Some(Header { names, line, delimiter: prelude.syntax.delimiter, origin });
            break;
        }
        Ok(this)
    }

    /// The same text, with its fields converted to the types of `columns`, by position.
    pub(crate) fn with_columns(self, columns: Vec<Column>) -> Self {
        Self { columns, ..self }
    }

    /// The same text with its first lines as headers, unless options or a schema have settled that.
    pub(crate) fn headed(&self) -> Option<Result<Self>> {
        let inputs = self.files.iter().map(|file| (file.number, file.input.clone()));
        let options = TextOptions { input_header: Some(true), ..(*self.options).clone() };
        (self.options.input_header.is_none() && !self.typed).then(|| self.with_inputs(inputs, options))
    }

    /// What each file's name says that it holds: `csv`, `tsv`, `jsonl` or `txt`.
    pub(crate) fn suffixes(&self) -> impl Iterator<Item = &'static str> {
        self.files.iter().map(|file| file.input.suffix)
    }

    fn shared_files(&self) -> Vec<Arc<SourceFile>> {
        self.schema_files.clone()
    }

    /// The file whose dialect a header line is written in.
    fn header_file(&self) -> Option<&TextFile> {
        self.files.iter().find(|file| file.input.len() > 0).or(self.files.first())
    }

    fn check_header(&self, file: &TextFile) -> Result<()> {
        let prelude = file.prelude()?;
        let (Some(theirs), Some(ours)) = (&self.header, &prelude.header) else { return Ok(()) };
        let (path, origin) = (file.input.path().display(), &theirs.origin);
        ensure!(
            ours.names == theirs.names,
            "{path} has the header {}, but {origin} has {}",
            ours.names.join(","),
            theirs.names.join(",")
        );
        Ok(())
    }

    /// A segment's file, once its header is known to be right.
    fn checked_file(&self, segment: &Segment) -> Result<&TextFile> {
        let file = &self.files[segment.file];
        self.check_header(file).map(|()| file)
    }

    /// Refuses, before anything is read or mounted, what the tops of the files show to be wrong.
    fn check(&self, request: &Request) -> Result<()> {
        let by_row = !request.raw || request.numbered;
        let has_header = self.options.input_header == Some(true);
        for file in self.files.iter().filter(|file| has_header || file.input.suffix == "csv") {
            let path = file.input.path();
            if by_row && self.options.input_header.is_none() && !self.typed {
                let question = "say whether its first line names the columns, with --input-header or --no-input-header";
                return Err(Error::usage(question)).in_file(path);
            }
            let prelude = match file.prelude() {
                Ok(prelude) => prelude,
                Err(error) if error.kind() == ErrorKind::Usage => return Err(error),
                // Damage fails only the splits of that file.
                Err(_) => continue,
            };
            prelude.doubt.clone().filter(|_| by_row || has_header).map_or(Ok(()), Err).in_file(path)?;
            self.check_header(file)?;
            if let Some(Header { delimiter, origin, .. }) =
                self.header.as_ref().filter(|_| request.raw && prelude.header.is_some())
            {
                let advice = "use --format csv to write them alike";
                ensure!(
                    *delimiter == prelude.syntax.delimiter,
                    "{} and {origin} have different delimiters; {advice}",
                    path.display()
                );
            }
        }
        Ok(())
    }

    /// `$0`, `$1`, ..., for as many fields as the first row has.
    pub(crate) fn positional_columns(&self) -> Result<Vec<Column>> {
        for file in &self.files {
            let prelude = file.prelude()?;
            let mut window = prelude.decoding.window(
                &file.input,
                prelude.start,
                crate::codec::Position::END,
                prelude.start,
                false,
            )?;
            let width = loop {
                let (mut records, mut width) = (prelude.syntax.records(&window.text.bytes, window.ended), 0);
                match records.next_fields(|_, _| width += 1).in_file(file.input.path())? {
                    Some(record) if prelude.skips_blank_lines && record.content.is_empty() => {
                        drop(window.take(record.end));
                    }
                    Some(_) => break width,
                    None if window.ended => break 0,
                    None => window.grow().in_file(file.input.path())?,
                }
            };
            if width > 0 {
                return Ok((0..width.min(limits::COLUMNS))
                    .map(|at| Column::new(format!("${at}"), Type::String))
                    .collect());
            }
        }
        Ok(Vec::new())
    }

    fn count_rows(&self, segment: &Segment) -> Result<u64> {
        let file = self.checked_file(segment)?;
        let (prelude, mut total) = (file.prelude()?, 0);
        let count = |chunk: file::Records| {
            let (mut records, mut rows) = (prelude.syntax.records(&chunk.chunk.bytes, true), 0);
            while let Some(record) = records.next_record()? {
                rows += u64::from(!(prelude.skips_blank_lines && record.content.is_empty()));
            }
            Ok(rows)
        };
        workers::ordered(file.chunks(segment, false)?, count, |rows| {
            total += rows;
            Ok(())
        })?;
        Ok(total)
    }
}

impl Source for Text {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn special_column(&self, name: &str) -> Option<Entry> {
        let at: usize = name.strip_prefix('$')?.parse().ok().filter(|at| *at < limits::COLUMNS)?;
        let ty = self.columns.get(at).map_or(Type::String, |column| column.ty.clone());
        Some(Entry { column: Column::new(name, ty), path: vec![at], keys: None })
    }

    fn raw_suffix(&self) -> Option<&'static str> {
        Some(self.suffix)
    }

    fn is_quoted(&self) -> bool {
        let by_name = || self.suffix == "csv" || self.files.iter().any(|file| file.input.suffix == "csv");
        self.options.record_delimiter.is_some() || self.options.quote.map_or_else(by_name, |quote| quote.is_some())
    }

    fn with_header(&self) -> Option<Result<Arc<dyn Source>>> {
        self.headed().map(|text| Ok(Arc::new(text?) as _))
    }

    fn describe(&self) -> Result<Facts> {
        let mut facts = Facts::new();
        if self.columns.is_empty() {
            facts.insert("schema".into(), schema_text(&self.positional_columns()?).into());
        }
        if let Some(prelude) = self.header_file().map(TextFile::prelude).transpose()? {
            let show = |byte: u8| if byte == b'"' { "\"".to_owned() } else { byte.escape_ascii().to_string() };
            facts.insert("delimiter".into(), show(prelude.syntax.delimiter).into());
            facts.insert("quote".into(), json!(prelude.syntax.quote.map(show)));
        }
        facts.insert("bytes".into(), self.files.iter().map(|file| file.input.len()).sum::<u64>().into());
        let describe = |file: &TextFile| {
            let Input { compression, .. } = file.input;
            json!({"path": file.input.path().to_string_lossy(), "bytes": file.input.len(), "codec": compression.name(), "splittable": file.is_splittable()})
        };
        facts.insert("files".into(), self.files.iter().map(describe).collect());
        Ok(facts)
    }

    fn plan(&self, request: &PlanRequest) -> Result<Vec<Split>> {
        request.refuse_record_options("text")?;
        plan::plan(self, request.cut)
    }

    fn hash_context(&self, mut hasher: &mut dyn Hasher) {
        self.options.input_header.hash(&mut hasher);
    }

    fn locate(&self, segment: &Segment) -> Result<Location> {
        Ok(Location::new(self.files[segment.file].input.path(), &segment.bytes.clone().unwrap_or_default()))
    }

    fn count(&self, split: &Split) -> Result<Counted> {
        let rows = split.segments.iter().map(|segment| self.count_rows(segment)).sum::<Result<u64>>();
        Ok(Counted { first_row: None, rows: rows? })
    }

    fn file_number(&self, segment: &Segment) -> Option<u64> {
        Some(self.files[segment.file].number)
    }

    fn pin(&self, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)> {
        pin::pin(self, split)
    }

    fn reader(self: Arc<Self>, request: Request) -> Result<Box<dyn Reader>> {
        Ok(Box::new(reader::TextReader::new(self, &request)?))
    }

    fn verify(self: Arc<Self>, report: &mut (dyn FnMut(Fault) + Send)) -> Result<()> {
        for (number, file) in self.files.iter().enumerate() {
            // Small splits let a bzip2 file be checked past its first damaged block.
            let size = if file.input.compression == input::Compression::Bzip2 && file.is_splittable() {
                4 << 20
            } else {
                u64::MAX
            };
            let mut last = String::new();
            for bytes in crate::split::hadoop_pieces(file.input.len(), size) {
                if let Err(error) = self.count_rows(&Segment::of_bytes(number, 0, bytes.clone()))
                    && std::mem::replace(&mut last, error.to_string()) != last
                {
                    report(Fault { bytes: Some(bytes), ..Fault::new(file.input.path(), error) });
                }
            }
        }
        Ok(())
    }
}
