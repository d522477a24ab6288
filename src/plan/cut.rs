//! Cutting lengths and row counts. Nothing here reads a file.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::limits;

/// How to cut a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cut {
    Size(u64),
    Count(u64),
    Rows(u64),
}

/// The options that a plan depends on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PlanRequest {
    pub(crate) cut: Cut,
    pub(crate) rows: Option<Range<u64>>,
    /// Every one of these ranges applies. They are still text, because only the source knows the key's type.
    pub(crate) keys: Vec<(Option<String>, Option<String>)>,
    pub(crate) merge: bool,
    pub(crate) cut_group: Option<String>,
}

impl PlanRequest {
    /// Fails if any option is set that only tables of records have. `what` names the source.
    pub(crate) fn refuse_record_options(&self, what: &str) -> Result<()> {
        let given =
            [("--keys", !self.keys.is_empty()), ("--merge", self.merge), ("--cut-group", self.cut_group.is_some())];
        match given.iter().find(|(_, given)| *given) {
            Some((option, _)) => Err(Error::usage(format_args!("{option} is for Zebra tables, not for {what}"))),
            None => Ok(()),
        }
    }
}

/// Refuses a plan before it is made.
pub(crate) fn check_split_count(count: u64) -> Result<()> {
    if count <= limits::SPLITS {
        return Ok(());
    }
    Err(Error::usage(format_args!(
        "the plan would be over the limit of {} splits; raise --split-size or --split-rows, or lower --splits",
        limits::SPLITS
    )))
}

/// Hadoop cuts a file into pieces of `size`, until what is left is at most 1.1 times that. This is how many.
pub(super) fn hadoop_piece_count(len: u64, size: u64) -> u64 {
    const SLOP: f64 = 1.1;
    let whole = (len / size).saturating_sub(1);
    whole + 1 + u64::from((len - whole * size) as f64 / size as f64 > SLOP)
}

pub(super) fn hadoop_piece(len: u64, size: u64, number: u64) -> Range<u64> {
    let is_last = number + 1 == hadoop_piece_count(len, size);
    number * size..if is_last { len } else { (number + 1) * size }
}

pub(crate) fn hadoop_pieces(len: u64, size: u64) -> impl Iterator<Item = Range<u64>> {
    (0..hadoop_piece_count(len, size)).map(move |number| hadoop_piece(len, size, number))
}

/// Where the first `splits` of `count` end. The longer come first, so that the empty ones, if any, are last.
pub(super) fn even_end(total: u64, count: u64, splits: u64) -> u64 {
    splits * (total / count) + splits.min(total % count)
}

/// Where each split ends, counting in units of which there are `total`. `bytes` is their size, for [`Cut::Size`].
pub(crate) fn rank_cuts(cut: Cut, total: u64, bytes: u64) -> Result<Vec<u64>> {
    let scaled = |part: u64, whole: u64| (u128::from(total) * u128::from(part) / u128::from(whole)) as u64;
    check_split_count(match cut {
        Cut::Size(size) => bytes / size,
        Cut::Count(count) => count,
        Cut::Rows(rows) => total.div_ceil(rows),
    })?;
    Ok(match cut {
        Cut::Size(size) => hadoop_pieces(bytes.max(1), size).map(|piece| scaled(piece.end, bytes.max(1))).collect(),
        Cut::Count(count) => (1..=count).map(|splits| even_end(total, count, splits)).collect(),
        Cut::Rows(rows) => (1..=total.div_ceil(rows).max(1)).map(|n| n.saturating_mul(rows).min(total)).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_piece_may_be_a_tenth_longer() {
        let ends = |len| hadoop_pieces(len, 100).map(|piece| piece.end).collect::<Vec<_>>();
        assert_eq!(
            [ends(0), ends(110), ends(111), ends(211)],
            [vec![0], vec![110], vec![100, 111], vec![100, 200, 211]]
        );
    }
}
