//! The part of a text source that one split needs, saved in its line of a plan.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Head, Header, Input, Text, TextOptions};
use crate::error::{Result, ensure};
use crate::file::{JsonPath, SourceFile, Stamp};
use crate::row::Column;
use crate::split::{Segment, Split};

#[derive(Serialize, Deserialize)]
struct TextPin {
    /// Each with its number in the sources.
    files: Vec<(JsonPath, Stamp, u64)>,
    schema_files: Vec<(JsonPath, Stamp)>,
    /// Empty if they are the header's.
    columns: Vec<Column>,
    /// The names, line, delimiter and origin.
    header: Option<(Vec<String>, String, u8, String)>,
    suffix: String,
}

pub(super) fn pin(text: &Text, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)> {
    let (mut files, mut segments) = (Vec::new(), Vec::new());
    for segment in &split.segments {
        let file = &text.files[segment.file];
        segments.push(Segment { file: files.len(), exact: file.scanned_bounds(segment)?, ..segment.clone() });
        files.extend(file.input.file().map(|source| (JsonPath::new(source.path()), source.stamp(), file.number)));
    }
    let header = |Header { names, line, delimiter, origin }| {
        (names, String::from_utf8_lossy(&line).into_owned(), delimiter, origin)
    };
    let pin = TextPin {
        files,
        schema_files: text.schema_files.iter().map(|file| (JsonPath::new(file.path()), file.stamp())).collect(),
        columns: if text.typed { text.columns.clone() } else { Vec::new() },
        header: text.header.clone().map(header),
        suffix: text.suffix.to_owned(),
    };
    Ok((serde_json::to_value(pin)?, segments))
}

/// The source that [`pin`] described.
pub(crate) fn restore(pin: serde_json::Value, segments: &[Segment], mut options: TextOptions) -> Result<Text> {
    let pin: TextPin = serde_json::from_value(pin)?;
    let fits = |segment: &Segment| segment.file < pin.files.len() && segment.bytes.is_some();
    ensure!(segments.iter().all(fits), "a segment does not fit its file");
    let input = |(path, stamp, number): &(JsonPath, Stamp, u64)| {
        Ok((*number, Input::new(Head::read(SourceFile::stat_as_planned(path.to_path(), *stamp)?)?)))
    };
    let inputs = pin.files.iter().map(input).collect::<Result<Vec<_>>>()?;
    let header =
        pin.header.map(|(names, line, delimiter, origin)| Header { names, line: line.into_bytes(), delimiter, origin });
    let typed = !pin.columns.is_empty();
    let named = header.iter().flat_map(|header| &header.names).map(|name| Column::new(name, crate::row::Type::String));
    if header.is_some() {
        options.input_header = Some(true);
    }
    let listed = Text {
        files: Vec::new(),
        options: Arc::default(),
        columns: if typed { pin.columns } else { named.collect() },
        header,
        schema_files: pin
            .schema_files
            .iter()
            .map(|(path, stamp)| SourceFile::stat_as_planned(path.to_path(), *stamp))
            .collect::<Result<_>>()?,
        typed,
        suffix: super::input::format_suffix(&format!(".{}", pin.suffix)),
    };
    listed.with_inputs(inputs.into_iter(), options)
}
