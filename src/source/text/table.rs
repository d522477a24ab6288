//! A table of text: its files, its one dialect, and the header or schema that names its columns.

use std::path::PathBuf;
use std::sync::Arc;

use super::TextOptions;
use super::dialect::{Dialect, PigHints};
use super::file::{Settings, TextFile};
use super::first_rows::quoted;
use super::input::Input;
use super::pig_files::PigFiles;
use crate::engine::Engine;
use crate::error::{Context, Error, ErrorKind, Result, ensure};
use crate::io::file::SourceFile;
use crate::limits;
use crate::plan::Segment;
use crate::source::ScanRequest;
use crate::value::{Column, Type};

/// The header that every file must have.
#[derive(Clone)]
pub(super) struct Header {
    pub(super) names: Vec<String>,
    pub(super) line: Vec<u8>,
    /// The file that it was found in, for messages.
    pub(super) origin: String,
}

#[derive(Clone)]
pub(crate) struct Text {
    pub(super) engine: Arc<Engine>,
    pub(super) files: Vec<Arc<TextFile>>,
    pub(super) settings: Arc<Settings>,
    pub(super) columns: Vec<Column>,
    /// The fields of those partitions that do not store just the table's columns.
    pub(super) variants: Vec<Vec<Column>>,
    pub(super) header: Option<Header>,
    /// Pig's files, and the file that the header came from.
    pub(super) schema_files: Vec<Arc<SourceFile>>,
    pub(super) suffix: &'static str,
}

/// `$0`, `$1`, ...
pub(crate) fn positions(count: usize) -> Vec<Column> {
    (0..count).map(|at| Column::new(format!("${at}"), Type::String)).collect()
}

impl Text {
    /// `inputs` have their numbers in the sources end to end. `roots` are the paths that they were found in.
    pub(crate) fn open(
        engine: &Arc<Engine>,
        roots: &[PathBuf],
        inputs: Vec<(u64, Input)>,
        options: TextOptions,
    ) -> Result<Self> {
        let paths: Vec<_> = inputs.iter().map(|(_, input)| input.path()).collect();
        let pig = PigFiles::find(engine, roots, &paths, options.delimiter.is_none())?;
        let hints = PigHints { has_schema: !pig.columns.is_empty(), delimiter: pig.delimiter };
        let dialect = Dialect::find(&inputs, &options, hints)?;
        let first = inputs.first().map_or("txt", |(_, input)| input.suffix);
        let suffix = if inputs.iter().all(|(_, input)| input.suffix == first) { first } else { "txt" };
        let is_named = hints.has_schema || options.has_header();
        let columns = if is_named { pig.columns } else { positions(options.declared_names.len()) };
        let mut this = Self {
            engine: Arc::clone(engine),
            files: Vec::with_capacity(inputs.len()),
            settings: Settings::new(options, dialect, columns.len()),
            columns,
            variants: Vec::new(),
            header: None,
            schema_files: pig.files,
            suffix,
        };
        let inner: Vec<_> =
            pig.partitions.into_iter().map(|it| this.settings_under(it.columns, Some(it.file))).collect();
        let has_outer_schema = pig.outer.is_some();
        let outer = pig.outer.map_or(Arc::clone(&this.settings), |outer| this.settings_under(outer.columns, None));
        for ((number, input), followed) in inputs.into_iter().zip(pig.followed) {
            ensure!(
                followed.is_some() || has_outer_schema || this.variants.is_empty() || input.len() == 0,
                "{}: it has no .pig_schema, and those of the other partitions differ",
                input.path().display()
            );
            this.files.push(TextFile::new(number, input, followed.map_or(&outer, |at| &inner[at])));
        }
        if this.settings.options.ragged && !this.variants.is_empty() {
            return Err(Error::usage("--ragged cannot be used where the schemas of partitions differ"));
        }
        this.with_header_read()
    }

    /// The settings of files that store `fields`.
    pub(super) fn settings_under(
        &mut self,
        fields: Vec<Column>,
        schema_file: Option<Arc<SourceFile>>,
    ) -> Arc<Settings> {
        let (schema_width, mut variant) = (fields.len(), self.variants.iter().position(|known| *known == fields));
        if fields == self.columns {
            variant = None;
        } else if variant.is_none() {
            variant = Some(self.variants.len());
            self.variants.push(fields);
        }
        Arc::new(Settings { schema_width, schema_file, variant, ..Settings::clone(&self.settings) })
    }

    /// Takes the header from the first file that has one, if it is wanted and not yet known.
    pub(super) fn with_header_read(mut self) -> Result<Self> {
        if !self.settings.options.has_header() || self.header.is_some() {
            return Ok(self);
        }
        for file in &self.files[self.first_file()..] {
            file.refuse(file.first_rows()?.header_doubt.as_ref())?;
            if let Some(header) = &file.file_header()?.header {
                let origin = file.input.path().display().to_string();
                self.header = Some(Header { names: header.names.clone(), line: header.line.clone(), origin });
                self.schema_files.extend(file.input.file().cloned());
                break;
            }
        }
        if let Some(header) = self.header.as_ref().filter(|_| self.settings.schema_width == 0) {
            self.columns = header.names.iter().map(|name| Column::new(name, Type::String)).collect();
        }
        Ok(self)
    }

    /// The same text, with its fields converted to the types of `columns`, by position.
    pub(crate) fn with_columns(self, columns: Vec<Column>) -> Self {
        Self { columns, ..self }
    }

    /// Whether neither an option nor a schema has said what the first lines are.
    pub(super) fn is_header_open(&self) -> bool {
        self.settings.options.input_header.is_none() && self.settings.schema_width == 0
    }

    /// The same text with its first lines as headers, unless that has been settled.
    pub(crate) fn with_headers(&self) -> Option<Result<Self>> {
        if !self.is_header_open() {
            return None;
        }
        let options = TextOptions { input_header: Some(true), ..self.settings.options.clone() };
        let settings = Settings::new(options, self.settings.dialect.clone(), 0);
        let headed = Self {
            engine: Arc::clone(&self.engine),
            files: self.files.iter().map(|file| TextFile::new(file.number, file.input.clone(), &settings)).collect(),
            settings,
            columns: Vec::new(),
            variants: Vec::new(),
            header: None,
            schema_files: self.schema_files.clone(),
            suffix: self.suffix,
        };
        Some(headed.with_header_read())
    }

    /// What each file's name says that it holds: `csv`, `tsv`, `jsonl` or `txt`.
    pub(crate) fn suffixes(&self) -> impl Iterator<Item = &'static str> {
        self.files.iter().map(|file| file.input.suffix)
    }

    /// Which of the files is the table's first with rows, if that is among them, and otherwise 0.
    pub(super) fn first_file(&self) -> usize {
        self.files.iter().position(|file| Some(file.number) == self.settings.dialect.first_file).unwrap_or(0)
    }

    /// Whether any file at or below `root` has a row. A file that cannot be read may have.
    pub(crate) fn has_rows_in(&self, root: &std::path::Path) -> bool {
        let mut files = self.files.iter().filter(|file| file.input.path().starts_with(root));
        files.any(|file| !file.first_row().is_ok_and(|fields| fields.is_empty()))
    }

    /// Fails if the top of `file` shows that its rows would be misread, or that its header is another.
    pub(super) fn check_file(&self, file: &TextFile, looks_at_rows: bool) -> Result<()> {
        if self.settings.options.has_header() {
            file.refuse(file.first_rows()?.header_doubt.as_ref())?;
        }
        if looks_at_rows {
            file.refuse(file.first_rows()?.field_doubt.as_ref())?;
        }
        if looks_at_rows && self.header.is_none() {
            self.check_width(file)?;
        }
        let file_header = file.file_header()?;
        let (Some(theirs), Some(ours)) = (&self.header, &file_header.header) else { return Ok(()) };
        if ours.names != theirs.names {
            let (path, origin) = (file.input.path().display(), &theirs.origin);
            let (ours, theirs) = (ours.names.join(","), theirs.names.join(","));
            file.refuse(file.first_rows()?.field_doubt.as_ref())?;
            return Err(Error::data(format_args!("{path} has the header {ours}, but {origin} has {theirs}")));
        }
        Ok(())
    }

    fn check_width(&self, file: &TextFile) -> Result<()> {
        let Settings { options, dialect, .. } = &*self.settings;
        let Some(line) = file.first_rows()?.one_field else { return Ok(()) };
        let count = file.settings.variant.map_or(&self.columns, |variant| &self.variants[variant]).len();
        let (path, delimiter) = (file.input.path().display(), quoted(&dialect.delimiter));
        ensure!(
            count <= 1 || options.delimiter.is_some(),
            "{path}: line {line}: its rows have one field, but the schema has {count}; give the right --delimiter, or \
             --delimiter {delimiter} to leave the other columns null"
        );
        Ok(())
    }

    /// A segment's file, once it has passed [`check_file`](Self::check_file).
    pub(super) fn checked_file(&self, segment: &Segment, looks_at_rows: bool) -> Result<&Arc<TextFile>> {
        let file = &self.files[segment.file];
        self.check_file(file, looks_at_rows).map(|()| file)
    }

    /// Refuses, before anything is read or mounted, what the first file or any header shows to be wrong.
    pub(super) fn check(&self, request: &ScanRequest) -> Result<()> {
        let looks_at_rows = !request.is_verbatim();
        if looks_at_rows
            && self.is_header_open()
            && let Some(csv) = self.files.iter().find(|file| file.input.suffix == "csv")
        {
            let question = "say whether its first line names the columns, with --input-header or --no-input-header";
            return Err(Error::usage(question)).in_file(csv.input.path());
        }
        self.refuse_unsaid_header()?;
        let files = if self.settings.options.has_header() {
            &self.files[..]
        } else {
            self.files.get(self.first_file()..self.first_file() + usize::from(looks_at_rows)).unwrap_or_default()
        };
        for file in files {
            match file.first_rows() {
                Ok(_) => self.check_file(file, looks_at_rows)?,
                Err(error) if error.kind() == ErrorKind::Usage => return Err(error),
                // Damage fails only the splits of that file.
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// `--schema` implies no header, but a first line that repeats its names is most likely one.
    fn refuse_unsaid_header(&self) -> Result<()> {
        let TextOptions { declared_names: names, input_header, .. } = &self.settings.options;
        let Some(file) = self.files.get(self.first_file()).filter(|_| input_header.is_none() && !names.is_empty())
        else {
            return Ok(());
        };
        let fields = file.first_row().unwrap_or_default();
        let is_declared = |field: &Vec<u8>| names.iter().any(|name| name.as_bytes().eq_ignore_ascii_case(field));
        if fields.len() == names.len() && fields.iter().all(is_declared) {
            let question =
                "its first line has the names in --schema; give --input-header, or --no-input-header if it is a row";
            return Err(Error::usage(question)).in_file(file.input.path());
        }
        Ok(())
    }

    /// `$0`, `$1`, ..., for as many fields as the first row has.
    pub(crate) fn positional_columns(&self) -> Result<Vec<Column>> {
        for file in &self.files[self.first_file()..] {
            let width = file.first_row()?.len().min(limits::COLUMNS);
            if width > 0 {
                return Ok(positions(width));
            }
        }
        Ok(Vec::new())
    }
}
