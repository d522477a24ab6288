//! Extended attributes. Listing them costs nothing; a value is found only when it is asked for.

use crate::error::{Printable, Result};
use crate::row::schema_text;
use crate::view::View;
use crate::{pool, stats};

pub(super) const PREFIX: &str = "user.splitfs.";

/// Names without their prefix, each with a way to its value.
pub(super) type Attributes<'a> = Vec<(&'static str, Box<dyn FnOnce() -> Result<String> + 'a>)>;

fn ready<'a>(values: impl IntoIterator<Item = (&'static str, String)>) -> Attributes<'a> {
    values.into_iter().map(|(name, value)| (name, Box::new(|| Ok(value)) as _)).collect()
}

/// A value is one line of UTF-8, whatever a path or a hint holds.
pub(super) fn value(attributes: Attributes<'_>, name: &str) -> Option<Result<String>> {
    let (_, value) = attributes.into_iter().find(|(own, _)| *own == name)?;
    Some(value().map(|value| Printable(value).to_string()))
}

pub(super) fn of_directory(view: &View) -> Attributes<'_> {
    let (source, mut stats) = (view.source(), stats::snapshot());
    stats["memory_in_use"] = pool::in_use().into();
    stats["memory_budget"] = pool::budget().total.into();
    let roots: Vec<_> = view.roots().iter().map(|root| root.to_string_lossy()).collect();
    let mut attributes = ready([
        ("source", roots.join(",")),
        ("kind", source.kind().to_owned()),
        ("schema", schema_text(source.columns())),
        ("splits", view.split_count().to_string()),
        ("pid", std::process::id().to_string()),
        ("stats", stats.to_string()),
    ]);
    if source.numbers_rows() {
        attributes.push(("rows", Box::new(|| view.planned_rows().map(|rows| rows.to_string()))));
    }
    attributes.extend(ready(source.attributes()));
    attributes
}

pub(super) fn of_split(view: &View, number: usize) -> Attributes<'_> {
    let (source, split) = (view.source(), view.split(number));
    let mut attributes = ready([("index", number.to_string())]);
    if let Some(first) = split.segments.first() {
        let locate = move || source.locate(first);
        attributes.push(("path", Box::new(move || Ok(locate()?.path.to_string_lossy().into_owned()))));
        attributes.push(("offset", Box::new(move || Ok(locate()?.offset.to_string()))));
        attributes.push(("length", Box::new(move || Ok(locate()?.length.to_string()))));
        attributes.push(("tag", Box::new(move || Ok(String::from_utf8_lossy(&locate()?.tag(number)).into_owned()))));
    }
    attributes.extend(ready([("segments", split.segments.len().to_string())]));
    if source.numbers_rows() {
        let first_row = move || Ok(view.count(number)?.and_then(|counted| counted.first_row).unwrap_or(0).to_string());
        attributes.push(("first_row", Box::new(first_row)));
    }
    if source.has_rows() {
        attributes.push(("rows", Box::new(move || Ok(view.row_count(number)?.unwrap_or(0).to_string()))));
    }
    attributes.extend(ready([("format", view.format().name().to_owned())]));
    attributes
        .push(("columns", Box::new(|| Ok(view.columns().map(|column| &*column.name).collect::<Vec<_>>().join(",")))));
    attributes.extend(ready(source.split_attributes(split)));
    attributes
}
