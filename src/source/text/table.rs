//! A table of text: its files, its one dialect, and the header or schema that names its columns.

use std::path::PathBuf;
use std::sync::Arc;

use super::TextOptions;
use super::dialect::{Dialect, PigHints};
use super::file::{Settings, TextFile};
use super::first_rows::quoted;
use super::input::Input;
use super::pig_files::PigFiles;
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

pub(crate) struct Text {
    pub(super) files: Vec<TextFile>,
    pub(super) settings: Arc<Settings>,
    pub(super) columns: Vec<Column>,
    pub(super) header: Option<Header>,
    /// Pig's files, and the file that the header came from.
    pub(super) schema_files: Vec<Arc<SourceFile>>,
    pub(super) suffix: &'static str,
}

impl Text {
    /// `inputs` have their numbers in the sources end to end. `roots` are the paths that they were found in.
    pub(crate) fn open(roots: &[PathBuf], inputs: Vec<(u64, Input)>, options: TextOptions) -> Result<Self> {
        let PigFiles { files: schema_files, columns, delimiter } = PigFiles::find(roots, options.delimiter.is_none())?;
        let has_schema = !columns.is_empty();
        let dialect = Dialect::find(&inputs, &options, PigHints { has_schema, delimiter })?;
        let first = inputs.first().map_or("txt", |(_, input)| input.suffix);
        let suffix = if inputs.iter().all(|(_, input)| input.suffix == first) { first } else { "txt" };
        let settings = Arc::new(Settings { options, dialect, schema_width: columns.len() });
        let files = inputs.into_iter().map(|(number, input)| TextFile::new(number, input, &settings)).collect();
        Self { files, settings, columns, header: None, schema_files, suffix }.with_header_read()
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
    pub(crate) fn headed(&self) -> Option<Result<Self>> {
        if !self.is_header_open() {
            return None;
        }
        let with_header = |Settings { options, dialect, schema_width }: &Settings| {
            let options = TextOptions { input_header: Some(true), ..options.clone() };
            Arc::new(Settings { options, dialect: dialect.clone(), schema_width: *schema_width })
        };
        let settings = with_header(&self.settings);
        let files = self.files.iter().map(|file| TextFile::new(file.number, file.input.clone(), &settings)).collect();
        let (columns, schema_files) = (Vec::new(), self.schema_files.clone());
        Some(Self { files, settings, columns, header: None, schema_files, suffix: self.suffix }.with_header_read())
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
        files.any(|file| !matches!(file.first_width(), Ok(0)))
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
        let (path, count, delimiter) = (file.input.path().display(), self.columns.len(), quoted(&dialect.delimiter));
        ensure!(
            count <= 1 || options.delimiter.is_some(),
            "{path}: line {line}: its rows have one field, but the schema has {count}; give the right --delimiter, or \
             --delimiter {delimiter} to leave the other columns null"
        );
        Ok(())
    }

    /// A segment's file, once it has passed [`check_file`](Self::check_file).
    pub(super) fn checked_file(&self, segment: &Segment, looks_at_rows: bool) -> Result<&TextFile> {
        let file = &self.files[segment.file];
        self.check_file(file, looks_at_rows).map(|()| file)
    }

    /// Refuses, before anything is read or mounted, what the first file or any header shows to be wrong.
    pub(super) fn check(&self, request: &ScanRequest) -> Result<()> {
        let looks_at_rows = !request.raw || request.numbered;
        if looks_at_rows
            && self.is_header_open()
            && let Some(csv) = self.files.iter().find(|file| file.input.suffix == "csv")
        {
            let question = "say whether its first line names the columns, with --input-header or --no-input-header";
            return Err(Error::usage(question)).in_file(csv.input.path());
        }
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

    /// `$0`, `$1`, ..., for as many fields as the first row has.
    pub(crate) fn positional_columns(&self) -> Result<Vec<Column>> {
        for file in &self.files[self.first_file()..] {
            let width = file.first_width()?.min(limits::COLUMNS);
            if width > 0 {
                return Ok((0..width).map(|at| Column::new(format!("${at}"), Type::String)).collect());
            }
        }
        Ok(Vec::new())
    }
}
