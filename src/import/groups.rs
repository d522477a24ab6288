//! Dividing a row among the column groups, and making its sort key.

use std::collections::HashMap;

use crate::engine::Buffer;
use crate::error::{Context, Result, ensure};
use crate::import::writer::Design;
use crate::import::writer::rows::Cell;
use crate::limits;
use crate::source::records::key;
use crate::source::zebra::storage::Stored;
use crate::value::datum::{self, Container};
use crate::value::{Type, Value, coerce};

/// What a stored column takes of the value at its path.
enum Share<'a> {
    Whole,
    /// These keys of a map, sorted, where their values are not null.
    Keys(&'a [String]),
    /// The entries that no key column takes. These are all the keys that they list, sorted.
    Remainder(Vec<&'a String>),
}

struct Target<'a> {
    stored: &'a Stored,
    /// Its column's position in the source's rows.
    source: usize,
    share: Share<'a>,
    /// Whether it is simply that column.
    plain: bool,
}

pub(super) struct GroupSplitter<'a> {
    design: &'a Design,
    /// For each column, its position in the source's rows.
    order: &'a [usize],
    groups: Vec<Vec<Target<'a>>>,
}

/// Divided rows, and room to work in.
#[derive(Default)]
pub(super) struct GroupedRows {
    pub(super) rows: Buffer,
    pub(super) count: u64,
    key: Vec<u8>,
    value: Buffer,
}

impl GroupedRows {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        Self { rows: Buffer::with_capacity(capacity), ..Self::default() }
    }
}

/// The value to take apart, as type `ty`. One that is still text is converted into `spare`.
fn splittable<'v>(value: &'v [u8], ty: &Type, spare: &'v mut Buffer) -> Result<&'v [u8]> {
    let value = match (value[0], ty) {
        (datum::TUPLE, Type::Record(_)) | (datum::MAP, Type::Map(_)) => value,
        _ => coerce::put(spare, value, ty).map(|()| &**spare)?,
    };
    ensure!(
        value[0] != datum::NULL,
        "a record or map that the storage hint splits is null, which Zebra cannot store; store it whole"
    );
    Ok(value)
}

impl Target<'_> {
    /// Appends its share of `value`, which has the type `ty`. `path` leads from there to the stored column.
    fn put(&self, out: &mut Buffer, value: &[u8], ty: &Type, path: &[usize]) -> Result<()> {
        let mut spare = Buffer::default();
        match (path, ty, &self.share) {
            ([field, rest @ ..], Type::Record(fields), _) => {
                let value = coerce::fields_of(splittable(value, ty, &mut spare)?, fields)?.nth(*field);
                self.put(out, value.ok_or_else(datum::cut_short)??, &fields[*field].ty, rest)
            }
            ([], Type::Map(value_type), Share::Keys(keys)) => {
                // Where a key repeats, the last one counts.
                let mut values: Vec<&[u8]> = vec![&[datum::NULL]; keys.len()];
                coerce::for_each_entry(splittable(value, ty, &mut spare)?, |key, value| {
                    if let Ok(at) = keys.binary_search_by(|listed| listed.as_bytes().cmp(key)) {
                        values[at] = value;
                    }
                    Ok(())
                })?;
                let (map, mut count) = (Container::begin(out, datum::MAP), 0);
                for (key, value) in keys.iter().zip(values).filter(|(_, value)| value[0] != datum::NULL) {
                    coerce::put_entry(out, key.as_bytes(), value, value_type)?;
                    count += 1;
                }
                map.end(out, count);
                Ok(())
            }
            ([], Type::Map(value_type), Share::Remainder(keys)) => {
                let (map, mut count) = (Container::begin(out, datum::MAP), 0);
                coerce::for_each_entry(splittable(value, ty, &mut spare)?, |key, value| {
                    if value[0] != datum::NULL && keys.binary_search_by(|listed| listed.as_bytes().cmp(key)).is_ok() {
                        return Ok(());
                    }
                    count += 1;
                    coerce::put_entry(out, key, value, value_type)
                })?;
                map.end(out, count);
                Ok(())
            }
            _ => coerce::put(out, value, ty),
        }
    }
}

impl<'a> GroupSplitter<'a> {
    pub(super) fn new(design: &'a Design, order: &'a [usize]) -> Self {
        let mut listed: HashMap<&[usize], Vec<&String>> = HashMap::new();
        for Stored { path, keys, .. } in design.groups.iter().flat_map(|group| &group.columns) {
            if let Some(keys) = keys {
                listed.entry(path).or_default().extend(keys);
            }
        }
        let mut target = |stored: &'a Stored| {
            let share = match &stored.keys {
                Some(keys) => Share::Keys(keys),
                None => listed.remove(&*stored.path).map_or(Share::Whole, |mut keys| {
                    keys.sort_unstable();
                    Share::Remainder(keys)
                }),
            };
            let plain = stored.path.len() == 1 && matches!(share, Share::Whole);
            Target { stored, source: order[stored.path[0]], share, plain }
        };
        let groups = design.groups.iter().map(|group| group.columns.iter().map(&mut target).collect()).collect();
        Self { design, order, groups }
    }

    fn make_key(&self, values: &[&[u8]], out: &mut GroupedRows) -> Result<()> {
        out.key.clear();
        for (number, &at) in self.design.sort.iter().enumerate() {
            let column = &self.design.columns[at];
            out.value.clear();
            coerce::put(&mut out.value, values[self.order[at]], &column.ty)
                .within(|| format!("column `{}`", column.name))?;
            key::encode(&mut out.key, &Value::read(&out.value, 0)?.0, &column.ty, number + 1 == self.design.sort.len());
        }
        let (len, limit) = (out.key.len(), limits::KEY_BYTES);
        ensure!(len <= limit, "its sort key has {len} bytes, and Zebra cannot read one of over {limit}");
        Ok(())
    }

    /// Adds the row whose datums are `values`.
    pub(super) fn push(&self, values: &[&[u8]], grouped: &mut GroupedRows) -> Result<()> {
        ensure!(
            values.len() == self.order.len(),
            "it has {} fields, but the schema has {}; to leave some out, give --columns",
            values.len(),
            self.order.len()
        );
        self.make_key(values, grouped)?;
        let out = &mut grouped.rows;
        let (start, row) = (out.len(), Cell::begin(out));
        Cell::put(out, &grouped.key);
        for targets in &self.groups {
            let tuple = Cell::begin(out);
            datum::put(out, datum::TUPLE, (targets.len() as u32).to_be_bytes());
            for target in targets {
                let (Stored { column, path, .. }, value) = (target.stored, values[target.source]);
                let outcome = if target.plain {
                    coerce::put(out, value, &column.ty)
                } else {
                    target.put(out, value, &self.design.columns[path[0]].ty, &path[1..])
                };
                outcome.within(|| format!("column `{}`", column.name))?;
            }
            let fits = tuple.end(out) <= limits::ROW_BYTES && u32::try_from(out.len() - start).is_ok();
            ensure!(fits, "the row is over the limit of {} MiB", limits::ROW_BYTES >> 20);
        }
        row.end(out);
        grouped.count += 1;
        Ok(())
    }
}
