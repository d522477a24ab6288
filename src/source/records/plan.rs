//! From options to splits. Only `--keys` and `--merge` read a data block.

use std::ops::Range;

use super::{GroupState, RecordTable, Sort, Union, key, merge};
use crate::codec::Position;
use crate::engine;
use crate::error::{Context, Error, Result, ensure};
use crate::format::tfile::TFile;
use crate::plan::{Cut, PlanRequest, Segment, Split, check_split_count, hadoop_pieces, rank_cuts, share_out};
use crate::value::{Type, Value, datum};

pub(super) fn exact(records: Range<u64>) -> Range<Position> {
    Position::at(records.start)..Position::at(records.end)
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    let start = a.start.max(b.start).min(a.end);
    start..a.end.min(b.end).max(start)
}

pub(super) fn plan(union: &Union, request: &PlanRequest) -> Result<Vec<Split>> {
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
            rows = overlap(&rows, &rows_of_keys(table, low.as_deref(), high.as_deref())?);
        }
        for (number, part) in table.parts.iter().enumerate() {
            let rows = overlap(&(part.first_row..part.first_row + part.rows), &rows);
            let records = rows.start - part.first_row..rows.end - part.first_row;
            wanted.push(Segment::of_rows(first_part + number, group, exact(records)));
        }
    }
    // Where the wanted rows start, even if there are none.
    let start_of = |segment: &Segment| {
        let (part, start) = (union.part(segment.file).1, segment.exact.as_ref()?.start.offset);
        (start < part.rows).then_some(part.first_row + start)
    };
    let first_row = wanted.iter().find_map(start_of).unwrap_or_else(|| union.rows());
    let filtered = request.rows.is_some() || !request.keys.is_empty();
    let mut splits = match request.cut {
        cut if request.merge => merge::plan(union, &wanted, cut)?,
        Cut::Size(size) => by_size(union, &wanted, size, filtered)?,
        cut => by_rows(union, &wanted, cut, first_row)?,
    };
    if splits.is_empty() {
        splits.push(Split { segments: Vec::new(), first_row: Some(if request.merge { 0 } else { first_row }) });
    }
    Ok(splits)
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
fn by_size(union: &Union, wanted: &[Segment], size: u64, filtered: bool) -> Result<Vec<Split>> {
    let mut splits = Vec::new();
    for whole in wanted {
        let ((table, part), records) = (union.part(whole.file), union.records(whole)?);
        // A part with no rows need not exist in every group.
        if records.is_empty() && (filtered || part.files[whole.group].is_none()) {
            continue;
        }
        let len = table.file(part, whole.group)?.len();
        check_split_count(splits.len() as u64 + (len / size).max(1))?;
        for bytes in hadoop_pieces(len, size) {
            let mut segment = Segment::of_bytes(whole.file, whole.group, bytes);
            if records != (0..part.rows) {
                let kept = overlap(&union.records(&segment)?, &records);
                if kept.is_empty() {
                    continue;
                }
                segment.exact = Some(exact(kept));
            }
            splits.push(segment.into());
        }
    }
    Ok(splits)
}

fn by_rows(union: &Union, wanted: &[Segment], cut: Cut, mut next_row: u64) -> Result<Vec<Split>> {
    let ranges = wanted.iter().map(|segment| union.records(segment)).collect::<Result<Vec<_>>>()?;
    let total = ranges.iter().map(|range| range.end - range.start).sum();
    let split = |pieces: Vec<(usize, Range<u64>)>| {
        let first_row = pieces.is_empty().then_some(next_row);
        if let Some((number, records)) = pieces.last() {
            next_row = union.part(wanted[*number].file).1.first_row + records.end;
        }
        let segment =
            |(number, records): (usize, Range<u64>)| Segment { exact: Some(exact(records)), ..wanted[number].clone() };
        Split::new(pieces.into_iter().map(segment), first_row)
    };
    Ok(share_out(&ranges, &rank_cuts(cut, total, 0)?).into_iter().map(split).collect())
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
fn rows_of_keys(table: &RecordTable, low: Option<&str>, high: Option<&str>) -> Result<Range<u64>> {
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
    let (limit, last) = (engine::budget().blocks_per_scan(), sort.columns.len() == 1);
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
