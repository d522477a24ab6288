//! Checking everything in a table that can be checked.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Part, RecordTable};
use crate::error::{Context, Error, Result, ensure};
use crate::format::tfile::{MAGIC, Page, TFile};
use crate::source::Fault;
use crate::value::Value;

/// A block that was found sound.
#[derive(Default)]
struct Sound {
    first_key: Vec<u8>,
    /// Equal for two files with equal keys, however their blocks fall.
    key_sum: u64,
}

pub(super) fn table(table: &RecordTable, report: &mut (dyn FnMut(Fault) + Send)) -> Result<()> {
    let by_bytes = table.sort.as_ref().is_some_and(|sort| sort.comparator == "memcmp");
    let mut last_keys = vec![Box::<[u8]>::default(); table.groups.len()];
    for part in &table.parts {
        let rows = Some(part.first_row..part.first_row + part.rows);
        let mut agreed: Option<(u64, &str)> = None;
        for (group, file) in part.files.iter().enumerate().filter_map(|(group, file)| Some((group, file.as_ref()?))) {
            let fault = |error| Fault { rows: rows.clone(), ..Fault::new(file.path(), error) };
            let tfile = match TFile::open_expecting(file, part.rows) {
                Ok(tfile) => tfile,
                Err(error) => {
                    report(fault(error));
                    continue;
                }
            };
            let key_sum = blocks(table, part, group, &tfile, by_bytes, report)?;
            let mut check = || {
                ensure!(*file.read(0..MAGIC.len() as u64)? == MAGIC, "it does not start as a TFile does");
                if let Some(last) = tfile.index.blocks.last().filter(|_| table.sort.is_some()) {
                    let before = std::mem::replace(&mut last_keys[group], last.last_key.clone());
                    ensure!(last.last_key == part.last_key, "its last key is not the one in the table's .meta");
                    ensure!(
                        !by_bytes || before <= tfile.index.first_key,
                        "its first key is below the last of the part before"
                    );
                }
                if let Some(sum) = key_sum {
                    let (first, name) = *agreed.get_or_insert((sum, &table.groups[group].name));
                    ensure!(sum == first, "its keys are not those of the same part in the group {name}");
                }
                Ok(())
            };
            if let Err(error) = check().in_file(file.path()) {
                report(fault(error));
            }
        }
    }
    Ok(())
}

/// Checks a file's blocks. If all are sound, returns the sum of its keys.
fn blocks(
    table: &RecordTable,
    part: &Part,
    group: usize,
    tfile: &TFile,
    by_bytes: bool,
    report: &mut (dyn FnMut(Fault) + Send),
) -> Result<Option<u64>> {
    let blocks = &tfile.index.blocks;
    // Bare TFiles hold anything. A table's values are tuples.
    let width = table.storage.is_some().then(|| table.groups[group].columns.len());
    let check = |number: usize| {
        let sound = block(tfile, number, width, by_bytes)?;
        let follows = match number.checked_sub(1) {
            None => *sound.first_key == *tfile.index.first_key,
            Some(before) => !by_bytes || *blocks[before].last_key <= *sound.first_key,
        };
        ensure!(follows, "{}: its first key does not follow from the index", tfile.place(number));
        Ok(sound.key_sum)
    };
    let mut key_sum = Some(0u64);
    tfile.file.engine.ordered(
        (0..blocks.len()).map(Ok),
        |number| Ok((number, check(number))),
        |(number, outcome)| {
            key_sum = key_sum.zip(outcome.as_ref().ok()).map(|(sum, more)| sum.wrapping_add(*more));
            if let Err(error) = outcome {
                let (bytes, records) = (Some(blocks[number].stored.clone()), &blocks[number].records);
                let rows = Some(part.first_row + records.start..part.first_row + records.end);
                report(Fault { block: Some(number), bytes, rows, ..Fault::new(tfile.file.path(), error) });
            }
            Ok(())
        },
    )?;
    Ok(key_sum)
}

fn block(tfile: &TFile, number: usize, width: Option<usize>, by_bytes: bool) -> Result<Sound> {
    let records = &tfile.index.blocks[number].records;
    let limit = tfile.file.engine.budget.blocks_per_thread();
    let (mut sound, mut last_key, mut next) = (Sound::default(), Vec::new(), records.start);
    while next < records.end {
        let wanted = tfile.page_of(next, limit)?;
        let page = wanted.load()?;
        wanted.used(&page, u64::MAX);
        for record in page.records.clone() {
            let (key, place) = (page.key(record), || format!("{}: row {record}", tfile.place(number)));
            if record == records.start {
                sound.first_key = key.to_vec();
            }
            if by_bytes {
                ensure!(*last_key <= *key, "{}: its key is below the one before", place());
                key.clone_into(&mut last_key);
            }
            sound.key_sum = sound.key_sum.wrapping_add(xxh3_64_with_seed(key, record));
            width.map_or(Ok(()), |width| tuple(&page, record, width)).within(place)?;
        }
        next = page.records.end;
    }
    Ok(sound)
}

fn tuple(page: &Page, record: u64, width: usize) -> Result<()> {
    let range = page.value(record);
    let data = &page.bytes()[range.start as usize..range.end as usize];
    match Value::read(data, 0)? {
        (Value::Record(fields), end) if fields.len() == width && end == data.len() => Ok(()),
        _ => Err(Error::data(format_args!("it is not a tuple of the {width} values that its column group declares"))),
    }
}
