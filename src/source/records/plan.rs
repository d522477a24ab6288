//! From options to splits. Only `--keys` and `--merge` read a data block.

use std::ops::Range;
use std::sync::Arc;

use super::{GroupState, RecordTable, Sort, Union, key, merge};
use crate::codec::Position;
use crate::error::{Context, Error, Result, ensure};
use crate::format::tfile::TFile;
use crate::plan::{Cut, Plan, PlanRequest, Segment, Split, Stretch, check_split_count};
use crate::value::{Type, Value, datum};

pub(super) fn exact(records: Range<u64>) -> Range<Position> {
    Position::at(records.start)..Position::at(records.end)
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    let start = a.start.max(b.start).min(a.end);
    start..a.end.min(b.end).max(start)
}

pub(super) fn plan(union: &Arc<Union>, request: &PlanRequest) -> Result<Plan> {
    if let Some(name) = &request.cut_group {
        let live = || {
            union
                .tables
                .iter()
                .flat_map(|table| &table.groups)
                .filter(|group| !matches!(group.state, GroupState::Dropped))
        };
        if !live().any(|group| group.name == *name) {
            let names: Vec<_> = live().map(|group| group.name.as_str()).collect();
            return Err(Error::usage(format_args!(
                "--cut-group: there is no group `{name}`; the groups are {}",
                names.join(", ")
            )));
        }
    }
    if request.merge {
        check_mergeable(union)?;
    }
    // Every part, with the records of it that are wanted.
    let mut wanted = Vec::new();
    for (table, first_part) in union.tables.iter().zip(&union.first_parts) {
        let Some(group) = cut_group(table, request.cut_group.as_deref())? else { continue };
        let mut rows = request.rows.clone().unwrap_or(0..u64::MAX);
        for (low, high) in &request.keys {
            rows = overlap(&rows, &rows_of_keys(union, table, low.as_deref(), high.as_deref())?);
        }
        for (number, part) in table.parts.iter().enumerate() {
            let rows = overlap(&(part.first_row..part.first_row + part.rows), &rows);
            let records = rows.start - part.first_row..rows.end - part.first_row;
            wanted.push(Segment::of_rows(first_part + number, group, exact(records)));
        }
    }
    let is_filtered = request.rows.is_some() || !request.keys.is_empty();
    match request.cut {
        cut if request.merge => merge::plan(union, &wanted, cut),
        Cut::Size(_) if is_filtered => filtered_by_size(union, &wanted, request.cut),
        Cut::Size(_) => by_size(union, &wanted, request.cut),
        cut => {
            let row_after = row_after(union, &wanted)?;
            let stretches = wanted.into_iter().map(|segment| Stretch { segment, is_splittable: true });
            Plan::ruled(stretches.collect(), cut, Some(row_after))
        }
    }
}

/// Where the wanted rows end, or where they would start if there were any.
fn row_after(union: &Union, wanted: &[Segment]) -> Result<u64> {
    let (mut end, mut start) = (None, None);
    for segment in wanted {
        let (part, records) = (union.part(segment.file).1, union.records(segment)?);
        if !records.is_empty() {
            end = Some(part.first_row + records.end);
        } else if records.start < part.rows {
            start.get_or_insert(part.first_row + records.start);
        }
    }
    Ok(end.or(start).unwrap_or_else(|| union.rows()))
}

/// The group to cut, or `None` if all are dropped. It never depends on the projection or the user, so that split N
/// holds the same rows in every view.
fn cut_group(table: &RecordTable, named: Option<&str>) -> Result<Option<usize>> {
    let live = || (0..table.groups.len()).filter(|group| !matches!(table.groups[*group].state, GroupState::Dropped));
    let advice = "to read other groups without it, name one of them with --cut-group NAME and select their --columns";
    let group = if let Some(group) = live().find(|group| Some(table.groups[*group].name.as_str()) == named) {
        Some(group)
    } else {
        if let Some(GroupState::Unreadable(error)) =
            live().map(|group| &table.groups[group].state).find(|state| matches!(state, GroupState::Unreadable(_)))
        {
            return Err(error.advise(advice));
        }
        live().rev().max_by_key(|group| table.groups[*group].bytes)
    };
    let advised = |error: Error| if table.groups.len() > 1 { error.advise(advice) } else { error };
    group.map(|group| table.probe(group).map(|()| group).map_err(advised)).transpose()
}

/// PIG-1077. A whole part is cut by its length alone.
fn by_size(union: &Union, wanted: &[Segment], cut: Cut) -> Result<Plan> {
    let mut stretches = Vec::new();
    for Segment { file, group, .. } in wanted {
        let (table, part) = union.part(*file);
        // A part with no rows need not exist in every group.
        if part.rows > 0 || part.files[*group].is_some() {
            let segment = Segment::of_bytes(*file, *group, 0..table.file(part, *group)?.len());
            stretches.push(Stretch { segment, is_splittable: true });
        }
    }
    Plan::ruled(stretches, cut, Some(row_after(union, wanted)?))
}

/// The same splits, with only their wanted rows, and without those that have none.
fn filtered_by_size(union: &Union, wanted: &[Segment], cut: Cut) -> Result<Plan> {
    let mut splits = Vec::new();
    for whole in wanted {
        let (part, records) = (union.part(whole.file).1, union.records(whole)?);
        if records.is_empty() {
            continue;
        }
        for split in by_size(union, std::slice::from_ref(whole), cut)?.splits() {
            if records == (0..part.rows) {
                splits.push(split);
                continue;
            }
            let kept = overlap(&union.records(&split.segments[0])?, &records);
            if !kept.is_empty() {
                splits.push(Segment { exact: Some(exact(kept)), ..split.segments[0].clone() }.into());
            }
        }
        check_split_count(splits.len() as u64)?;
    }
    if splits.is_empty() {
        splits.push(Split::new([], Some(row_after(union, wanted)?)));
    }
    Ok(Plan::listed(splits))
}

/// The table's order, if `option` can rely on it.
fn seekable<'a>(table: &'a RecordTable, option: &str) -> Result<&'a Sort> {
    let root = table.root.display();
    match &table.sort {
        Some(sort) if sort.comparator == "memcmp" => Ok(sort),
        Some(Sort { comparator, .. }) => {
            Err(Error::usage(format_args!("{option}: {root} is sorted by {comparator}, which only Java can apply")))
        }
        None => Err(Error::usage(format_args!(
            "{option}: {root} is not sorted; `splitfs import --sort-by` makes a sorted copy"
        ))),
    }
}

fn check_mergeable(union: &Union) -> Result<()> {
    for (before, table) in union.tables.iter().zip(union.tables.iter().cycle().skip(1)) {
        let (theirs, ours) = (seekable(before, "--merge")?, seekable(table, "--merge")?);
        if ours != theirs {
            let describe = |table: &RecordTable, sort: &Sort| {
                format!("{} is sorted by {}", table.root.display(), sort.columns.join(","))
            };
            return Err(Error::usage(format_args!(
                "--merge: {}, but {}",
                describe(before, theirs),
                describe(table, ours)
            )));
        }
    }
    Ok(())
}

/// The rows whose first sort column is in `low..high`.
fn rows_of_keys(union: &Union, table: &RecordTable, low: Option<&str>, high: Option<&str>) -> Result<Range<u64>> {
    let sort = seekable(table, "--keys")?;
    let column = sort.columns.first().and_then(|name| table.columns.iter().find(|column| column.name == *name));
    let column = column.ok_or_else(|| {
        Error::usage(format_args!("--keys: {} does not say which column it is sorted by", table.root.display()))
    })?;
    // Seeking in the group that has the column shows whether the keys really are that column's.
    let stored = (0..table.groups.len()).find_map(|group| {
        let at = table.groups[group].columns.iter().position(|stored| stored.name == column.name)?;
        (table.groups[group].is_live() && table.probe(group).is_ok()).then_some((group, at))
    });
    let Some(group) = stored.map(|(group, _)| group).or_else(|| table.key_group()) else { return Ok(0..0) };
    let (limit, last) = (union.engine.budget.blocks_per_scan(), sort.columns.len() == 1);
    let bounds = [low, high].map(|text| text.map(|text| key::bound(text, &column.ty, last)).transpose());
    let [low, high] = match bounds {
        [Ok(Some(low)), Ok(Some(high))] if low > high => return Err(Error::usage("--keys: LOW is above HIGH")),
        [low, high] => [low?, high?],
    };
    let seek = |key: Vec<u8>| {
        let parts = &table.parts;
        let Some(part) = parts
            .get(parts.partition_point(|part| *part.last_key < *key))
            .or(parts.last())
            .filter(|part| part.rows > 0)
        else {
            return Ok(0);
        };
        let tfile = TFile::open_expecting(table.file(part, group)?, part.rows)?;
        let record = tfile.seek(&key, limit)?;
        if let Some((_, at)) = stored.filter(|_| table.storage.is_some()) {
            check_key(&tfile, record.min(part.rows - 1), limit, at, &column.ty, last)?;
        }
        Ok::<_, Error>(part.first_row + record)
    };
    Ok(low.map_or(Ok(0), seek)?..high.map_or(Ok(u64::MAX), seek)?)
}

/// Programs may give a sorted table keys of their own making, and seeking by Pig's would then give wrong rows.
fn check_key(tfile: &TFile, record: u64, limit: usize, column: usize, ty: &Type, last: bool) -> Result<()> {
    let page = tfile.page_of(record, limit)?.load()?;
    let check = || {
        let tuple = &page.bytes()[..page.value(record).end as usize];
        let first = page.value(record).start as usize + datum::HEADER;
        let value = match (Value::read(tuple, (0..column).try_fold(first, |at, _| datum::skip(tuple, at))?)?.0, ty) {
            (Value::Int(n), Type::Long) => Value::Long(n.into()),
            (value, _) => value,
        };
        let mut wanted = Vec::new();
        let agrees = key::encode(&mut wanted, &value, ty, last) && page.key(record).starts_with(&wanted);
        ensure!(agrees, "its keys are not the ones that Pig makes from the sort column, so --keys cannot seek in it");
        Ok(())
    };
    check().in_file(tfile.file.path())
}
