//! Extended attributes. Listing them costs nothing; a value is found only when it is asked for.

use crate::cache::CachedView;
use crate::error::{Printable, Result};
use crate::source::Rows;
use crate::value::schema_text;
use crate::view::View;

pub(super) const PREFIX: &str = "user.splitfs.";
/// The one attribute that may take a whole scan to find.
pub(super) const ROWS: &str = "rows";
/// ext4 keeps all of a file's attributes in one block of 4 KiB, and a copy of the file fails if they do not fit.
const LISTED_BYTES: usize = 3800;
/// What ext4 adds to each name and value, at most.
const ENTRY_BYTES: usize = 24;
const NUMBER_BYTES: usize = 20;

pub(super) struct Attribute<'a> {
    /// Without the prefix.
    pub(super) name: &'static str,
    /// Whether finding its value may take a read.
    pub(super) reads_source: bool,
    /// The most that the value's length can be.
    len: usize,
    value: Box<dyn FnOnce() -> Result<String> + 'a>,
}

impl<'a> Attribute<'a> {
    fn ready((name, value): (&'static str, String)) -> Self {
        Self { name, reads_source: false, len: Printable(&value).to_string().len(), value: Box::new(|| Ok(value)) }
    }

    fn text(name: &'static str, len: usize, value: impl FnOnce() -> Result<String> + 'a) -> Self {
        Self { name, reads_source: true, len, value: Box::new(value) }
    }

    fn number(name: &'static str, value: impl FnOnce() -> Result<u64> + 'a) -> Self {
        Self::text(name, NUMBER_BYTES, || Ok(value()?.to_string()))
    }
}

/// A value is one line of UTF-8, whatever a path or a hint holds.
pub(super) fn value(attributes: Vec<Attribute<'_>>, name: &str) -> Option<Result<String>> {
    let found = attributes.into_iter().find(|attribute| attribute.name == name)?;
    Some((found.value)().map(|value| Printable(value).to_string()))
}

/// The names of as many as can be copied with their file, the shortest first. The rest are there only by name.
pub(super) fn listed(mut attributes: Vec<Attribute<'_>>) -> Vec<&'static str> {
    attributes.sort_by_key(|attribute| attribute.len);
    let (mut names, mut total) = (Vec::new(), 0);
    for Attribute { name, len, .. } in attributes {
        total += ENTRY_BYTES + PREFIX.len() + name.len() + len;
        if total <= LISTED_BYTES {
            names.push(name);
        }
    }
    names
}

pub(super) fn of_directory(cached: &CachedView) -> Vec<Attribute<'_>> {
    let (view, source) = (&cached.view, cached.view.source());
    let mut stats = source.engine.stats.snapshot();
    stats["memory_in_use"] = cached.memory_in_use().into();
    stats["memory_budget"] = source.engine.budget.total.into();
    let roots: Vec<_> = source.roots.iter().map(|root| root.to_string_lossy()).collect();
    let known = [
        ("source", roots.join(",")),
        ("kind", source.kind.name.to_owned()),
        ("schema", schema_text(&source.columns)),
        ("splits", view.split_count().to_string()),
        ("pid", std::process::id().to_string()),
        ("stats", stats.to_string()),
    ];
    let mut attributes: Vec<_> =
        known.into_iter().chain(source.properties.attributes.clone()).map(Attribute::ready).collect();
    if source.properties.rows.are_numbered() {
        attributes.push(Attribute::number(ROWS, || view.planned_rows()));
    }
    attributes
}

pub(super) fn of_split(view: &View, number: usize) -> Vec<Attribute<'_>> {
    let (source, split) = (view.source(), view.split(number));
    let known = [
        ("index", number.to_string()),
        ("segments", split.segments.len().to_string()),
        ("format", view.format().name().to_owned()),
        ("columns", view.columns().map(|column| &*column.name).collect::<Vec<_>>().join(",")),
    ];
    let own = source.table.label(&split).map(|label| label.attributes).unwrap_or_default();
    let mut attributes: Vec<_> = known.into_iter().chain(own).map(Attribute::ready).collect();
    if !split.segments.is_empty() {
        let locate = move || source.table.locate(&view.split(number).segments[0]);
        let path_len = view.first_file(&split).map_or(0, |file| Printable(file.path().display()).to_string().len());
        let tag = move || Ok(String::from_utf8_lossy(&locate()?.tag(number)).into_owned());
        attributes.extend([
            Attribute::text("path", path_len, move || Ok(locate()?.path.to_string_lossy().into_owned())),
            Attribute::number("offset", move || Ok(locate()?.offset)),
            Attribute::number("length", move || Ok(locate()?.length)),
            Attribute::text("tag", path_len + 3 * NUMBER_BYTES, tag),
        ]);
    }
    if source.properties.rows.are_numbered() {
        let first_row = move || Ok(view.count(number)?.and_then(|counted| counted.first_row).unwrap_or(0));
        attributes.push(Attribute::number("first_row", first_row));
    }
    if source.properties.rows != Rows::None {
        attributes.push(Attribute::number(ROWS, move || Ok(view.row_count(number)?.unwrap_or(0))));
    }
    attributes
}
