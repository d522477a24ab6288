//! Saved plans: what `splits --json` prints and `cat --plan` reads.
//!
//! Each line stands alone. Its `pin` describes the files of that one split, so a worker's cost does not depend on
//! the rest of the table. A line has no option of "the rows": one plan serves every projection and format.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::options::{Options, SourceOptions};
use super::{Purpose, View, ViewPlan};
use crate::engine::Engine;
use crate::error::{Context, Error, Result, ensure};
use crate::plan::{Plan, Segment, Split};
use crate::source::{Kind, Partitions, Restoring, Source};

/// Version 2 added partitions and the dialect of text, and made `delimiter` a list of bytes.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub(crate) struct Line {
    pub(crate) index: usize,
    name: String,
    segments: Vec<SavedLocation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_row: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<u64>,
    #[serde(rename = "pin")]
    descriptor: Descriptor,
}

#[derive(Serialize, Deserialize)]
struct SavedLocation {
    path: String,
    offset: u64,
    length: u64,
}

#[derive(Serialize, Deserialize)]
struct Descriptor {
    version: u32,
    kind: Kind,
    /// The options of the plan and of reading the source that were given.
    options: serde_json::Map<String, Value>,
    source: Value,
    #[serde(default, skip_serializing_if = "Partitions::is_empty")]
    partitions: Partitions,
    segments: Vec<Segment>,
}

fn given(options: &Options) -> Result<serde_json::Map<String, Value>> {
    let groups = [serde_json::to_value(&options.plan)?, serde_json::to_value(&options.source)?];
    let all = groups.iter().filter_map(Value::as_object).flatten();
    Ok(all
        .filter(|(_, value)| !value.is_null() && **value != false)
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect())
}

impl View {
    /// Appends the line for a split. `resolve` adds its row range.
    pub(crate) fn write_plan_line(&self, split: usize, resolve: bool, mut out: impl Write) -> Result<()> {
        let counted = if resolve { self.count(split)? } else { None };
        let (table, planned) = (&self.source.table, self.split(split));
        let (source, segments) = table.descriptor(&planned)?;
        let partitions =
            self.source.partitions.narrowed(planned.segments.iter().map(|segment| table.home(segment).folder));
        let places = self.locations(split)?.into_iter();
        let line = Line {
            index: split,
            name: self.name(split).to_string_lossy().into_owned(),
            segments: places
                .map(|it| SavedLocation {
                    path: it.path.to_string_lossy().into_owned(),
                    offset: it.offset,
                    length: it.length,
                })
                .collect(),
            first_row: counted.and_then(|counted| counted.first_row),
            rows: counted.map(|counted| counted.rows),
            descriptor: Descriptor {
                version: VERSION,
                kind: self.source.kind,
                options: given(&self.options)?,
                source,
                partitions,
                segments,
            },
        };
        serde_json::to_writer(&mut out, &line).within(|| "the output")?;
        out.write_all(b"\n").within(|| "the output")
    }
}

impl Line {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut line: Self =
            serde_json::from_str(text).within(|| "it is not a whole line of `splitfs splits --json`")?;
        let is_known = (1..=VERSION).contains(&line.descriptor.version);
        ensure!(is_known, "another release of splitfs wrote it; run `splitfs splits --json` again");
        if let Some(byte @ Value::Number(_)) = line.descriptor.options.get_mut("delimiter") {
            *byte = Value::Array(vec![byte.take()]);
        }
        let is_ordered = |Segment { bytes, exact, .. }: &Segment| {
            bytes.iter().all(|it| it.start <= it.end) && exact.iter().all(|it| it.start <= it.end)
        };
        ensure!(line.descriptor.segments.iter().all(is_ordered), "a segment ends before it starts");
        Ok(line)
    }

    /// A view whose only split is this one. `options` may repeat the plan's own, but not contradict them, and the
    /// split must lie in `sources` if there are any.
    pub(crate) fn open(self, engine: &Arc<Engine>, options: &Options, sources: &[PathBuf]) -> Result<View> {
        let Descriptor { kind, options: mut planned, source, partitions, segments, .. } = self.descriptor;
        let header_is_open = !planned.contains_key("input_header") && !planned.contains_key("no_input_header");
        for (name, value) in given(options)? {
            let is_free = header_is_open && name.ends_with("input_header") && kind == Kind::TEXT;
            if planned.insert(name.clone(), value.clone()) != Some(value) && !is_free {
                let name = name.replace('_', "-");
                return Err(Error::usage(format_args!(
                    "the plan was not made with this --{name}; give it to `splitfs splits` instead"
                )));
            }
        }
        let is_outside = |place: &&SavedLocation| {
            !sources.iter().any(|source| std::path::Path::new(&place.path).starts_with(&*source.to_string_lossy()))
        };
        if let Some(outside) = self.segments.iter().find(is_outside).filter(|_| !sources.is_empty()) {
            return Err(Error::usage(format_args!(
                "the plan is for {}, which is not in the sources given",
                outside.path
            )));
        }
        let reading: SourceOptions = serde_json::from_value(planned.clone().into())?;
        let options =
            Options { plan: serde_json::from_value(planned.into())?, rows: options.rows.clone(), source: reading };
        let (reading, shows_header) = (options.source.reading()?, options.rows.header);
        let table = (kind.restore)(Restoring {
            engine,
            descriptor: source,
            segments: &segments,
            options: &reading,
            shows_header,
        })?;
        let source = Source::new(engine, sources.into(), kind, table, partitions, reading.schema)?;
        let splits = Arc::new(Plan::listed(vec![Split::new(segments, None)]));
        let plan = ViewPlan { request: options.plan.request(), splits, first: self.index, memory: None };
        View::build(source, options, Purpose::Stream, |_| Ok(plan))
    }
}
