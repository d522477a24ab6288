//! The part of a text source that one split needs, saved in its line of a plan.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::dialect::{Dialect, PigHints};
use super::file::{Settings, TextFile};
use super::input::Recognition;
use super::signature::format_suffix;
use super::table::Header;
use super::{FileStart, Input, Text, TextOptions};
use crate::error::{Result, ensure};
use crate::io::file::{JsonPath, SourceFile, Stamp};
use crate::plan::{Segment, Split};
use crate::source::Restoring;
use crate::value::{Column, Type};

/// With its number in the sources.
type DescribedFile = (JsonPath, Stamp, u64);

#[derive(Serialize, Deserialize)]
struct TextDescriptor {
    files: Vec<DescribedFile>,
    schema_files: Vec<(JsonPath, Stamp)>,
    /// Empty if they are the header's.
    columns: Vec<Column>,
    /// The names, the line, the delimiter's first byte and the origin.
    header: Option<(Vec<String>, String, u8, String)>,
    suffix: String,
    /// Version 1 has none: each file had its own.
    dialect: Option<Dialect>,
    /// The table's first file with rows, if a reader who wants a header would have to look at it.
    #[serde(skip_serializing_if = "Option::is_none")]
    first_file: Option<DescribedFile>,
    /// By file, if any has a schema other than the table's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    fields: Vec<Vec<Column>>,
}

fn described(file: &TextFile) -> Option<DescribedFile> {
    file.input.file().map(|source| (JsonPath::new(source.path()), source.stamp(), file.number))
}

pub(super) fn descriptor(text: &Text, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)> {
    let (mut files, mut segments) = (Vec::new(), Vec::new());
    let (mut schema_files, mut fields) = (text.schema_files.clone(), Vec::new());
    for segment in split.segments.iter() {
        let file = &text.files[segment.file];
        schema_files.extend(file.settings.schema_file.clone());
        if !text.variants.is_empty() {
            fields.push(file.settings.variant.map_or(&text.columns, |variant| &text.variants[variant]).clone());
        }
        segments.push(Segment { file: files.len(), exact: file.scanned_bounds(segment)?, ..segment.clone() });
        files.extend(described(file));
    }
    schema_files.dedup_by_key(|file| file.id());
    let dialect = &text.settings.dialect;
    let header = |Header { names, line, origin }| {
        (names, String::from_utf8_lossy(&line).into_owned(), dialect.delimiter[0], origin)
    };
    let descriptor = TextDescriptor {
        files,
        schema_files: schema_files.iter().map(|file| (JsonPath::new(file.path()), file.stamp())).collect(),
        columns: if text.settings.schema_width > 0 { text.columns.clone() } else { Vec::new() },
        header: text.header.clone().map(header),
        suffix: text.suffix.to_owned(),
        dialect: Some(dialect.clone()),
        first_file: if text.header.is_none() {
            text.files.get(text.first_file()).and_then(|file| described(file))
        } else {
            None
        },
        fields,
    };
    Ok((serde_json::to_value(descriptor)?, segments))
}

/// The table that [`descriptor`] described.
pub(super) fn restore(
    Restoring { engine, descriptor, segments, options, shows_header }: Restoring<'_>,
) -> Result<Text> {
    let (mut recognition, mut options) = (Recognition::under(options), options.text.clone());
    let mut descriptor: TextDescriptor = serde_json::from_value(descriptor)?;
    let fits = |segment: &Segment| segment.file < descriptor.files.len() && segment.bytes.is_some();
    ensure!(segments.iter().all(fits), "a segment does not fit its file");
    ensure!(descriptor.dialect.as_ref().is_none_or(|dialect| !dialect.delimiter.is_empty()), "its delimiter is empty");
    let has_schema = !descriptor.columns.is_empty();
    if descriptor.header.is_some() || shows_header && !has_schema && options.input_header.is_none() {
        options.input_header = Some(true);
    }
    if descriptor.dialect.is_none() {
        options = TextOptions { escape: Some(None), null: Some(Vec::new()), ragged: true, is_lenient: true, ..options };
        recognition = Recognition::ByName;
    }
    if options.has_header() || shows_header && !has_schema {
        descriptor.files.extend(descriptor.first_file);
    }
    let settings_of = |inputs: &[(u64, Input)]| -> Result<_> {
        let dialect = match &descriptor.dialect {
            Some(dialect) => dialect.clone(),
            None => Dialect::find(inputs, &options, PigHints::default())?,
        };
        Ok(Settings::new(options.clone(), dialect, descriptor.columns.len()))
    };
    let (mut files, mut inputs) = (Vec::new(), Vec::new());
    for (path, stamp, number) in &descriptor.files {
        let input =
            Input::new(&FileStart::read(SourceFile::stat_as_planned(engine, path.to_path(), *stamp)?)?, recognition)?;
        inputs.push((*number, input.clone()));
        files.push(TextFile::new(*number, input, &settings_of(&inputs[inputs.len() - 1..])?));
    }
    let header = descriptor.header.map(|(names, line, _, origin)| Header { names, line: line.into_bytes(), origin });
    let named = header.iter().flat_map(|header| &header.names).map(|name| Column::new(name, Type::String));
    let schema_files =
        descriptor.schema_files.iter().map(|(path, stamp)| SourceFile::stat_as_planned(engine, path.to_path(), *stamp));
    let mut text = Text {
        engine: Arc::clone(engine),
        variants: Vec::new(),
        files,
        settings: settings_of(&inputs)?,
        columns: if has_schema { descriptor.columns } else { named.collect() },
        header,
        schema_files: schema_files.collect::<Result<_>>()?,
        suffix: format_suffix(&descriptor.suffix),
    };
    if !descriptor.fields.is_empty() {
        // Even where these files store just the columns, others do not.
        text.variants.push(text.columns.clone());
    }
    for (at, fields) in descriptor.fields.into_iter().enumerate().take(text.files.len()) {
        let settings = text.settings_under(fields, None);
        text.files[at] = TextFile::new(text.files[at].number, text.files[at].input.clone(), &settings);
    }
    text.with_header_read()
}
