//! The splits of a view. Most plans are a rule over the files, so a million splits take no more memory than one.

use std::ops::Range;

use super::cut::{even_end, hadoop_piece, hadoop_piece_count};
use super::{Cut, Segment, Split, check_split_count};
use crate::codec::Position;
use crate::error::Result;

/// What is wanted of one file, before it is cut.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Stretch {
    /// It is measured in its `bytes` if it has any, and otherwise in the records of its `exact` range.
    pub(crate) segment: Segment,
    pub(crate) is_splittable: bool,
}

impl Stretch {
    /// An empty file counts as one byte, so that it is in some split: an empty `.gz` is an error to be found.
    fn len(&self) -> u64 {
        match &self.segment {
            Segment { bytes: Some(bytes), .. } => (bytes.end - bytes.start).max(1),
            Segment { exact, .. } => exact.as_ref().map_or(0, |exact| exact.end.offset - exact.start.offset),
        }
    }

    /// `range` is counted from its start.
    fn part(&self, range: Range<u64>) -> Segment {
        let Segment { file, group, bytes, exact } = &self.segment;
        if let Some(bytes) = bytes {
            return Segment::of_bytes(*file, *group, bytes.start + range.start..bytes.end.min(bytes.start + range.end));
        }
        let first = exact.as_ref().map_or(0, |exact| exact.start.offset);
        Segment::of_rows(*file, *group, Position::at(first + range.start)..Position::at(first + range.end))
    }

    fn piece_size(&self, size: u64) -> u64 {
        if self.is_splittable { size } else { u64::MAX }
    }
}

/// Stretches end to end, and a rule for cutting them.
#[derive(Debug, Hash)]
struct Ruled {
    stretches: Vec<Stretch>,
    /// Where each stretch starts, and then the end. Under [`Cut::Size`] this counts splits.
    starts: Vec<u64>,
    cut: Cut,
    /// For the splits that have nothing in them.
    row_after: Option<u64>,
}

impl Ruled {
    fn total(&self) -> u64 {
        self.starts[self.stretches.len()]
    }

    fn count(&self) -> u64 {
        match self.cut {
            Cut::Size(_) => self.total().max(1),
            Cut::Count(count) => count,
            Cut::Rows(rows) => self.total().div_ceil(rows).max(1),
        }
    }

    /// Which stretch holds `at`. Their number, if that is the end.
    fn stretch_at(&self, at: u64) -> usize {
        self.starts.partition_point(|start| *start <= at) - 1
    }

    /// A cut inside a file that cannot be split moves to its nearer end.
    fn movable_cut(&self, at: u64) -> u64 {
        let number = self.stretch_at(at);
        if at == 0 || self.stretches.get(number).is_none_or(|stretch| stretch.is_splittable) {
            return at;
        }
        let (start, end) = (self.starts[number], self.starts[number + 1]);
        if start > 0 && at - start < end - at { start } else { end }
    }

    fn segments(&self, split: u64) -> Vec<Segment> {
        let [start, end] = match self.cut {
            Cut::Size(size) => {
                let number = self.stretch_at(split);
                let piece = |stretch: &Stretch| {
                    stretch.part(hadoop_piece(stretch.len(), stretch.piece_size(size), split - self.starts[number]))
                };
                return self.stretches.get(number).map(piece).into_iter().collect();
            }
            Cut::Count(count) => [split, split + 1].map(|n| self.movable_cut(even_end(self.total(), count, n))),
            Cut::Rows(rows) => [split, split + 1].map(|n| n.saturating_mul(rows).min(self.total())),
        };
        let (mut segments, mut at) = (Vec::new(), start);
        while at < end {
            let number = self.stretch_at(at);
            let (base, until) = (self.starts[number], end.min(self.starts[number + 1]));
            segments.push(self.stretches[number].part(at - base..until - base));
            at = until;
        }
        segments
    }
}

#[derive(Debug, Hash)]
enum Splits {
    Ruled(Ruled),
    Listed(Vec<Split>),
}

#[derive(Debug, Hash)]
pub(crate) struct Plan(Splits);

impl Plan {
    /// It has at least one split. `row_after` is the number of the row after the stretches, if rows have numbers.
    pub(crate) fn ruled(stretches: Vec<Stretch>, cut: Cut, row_after: Option<u64>) -> Result<Self> {
        let mut starts = vec![0u64];
        for (number, stretch) in stretches.iter().enumerate() {
            let len = match cut {
                Cut::Size(size) => hadoop_piece_count(stretch.len(), stretch.piece_size(size)),
                _ => stretch.len(),
            };
            starts.push(starts[number].saturating_add(len));
        }
        let ruled = Ruled { stretches, starts, cut, row_after };
        check_split_count(ruled.count())?;
        Ok(Self(Splits::Ruled(ruled)))
    }

    pub(crate) fn listed(mut splits: Vec<Split>) -> Self {
        splits.shrink_to_fit();
        Self(Splits::Listed(splits))
    }

    pub(crate) fn len(&self) -> usize {
        match &self.0 {
            Splits::Ruled(ruled) => ruled.count() as usize,
            Splits::Listed(splits) => splits.len(),
        }
    }

    pub(crate) fn split(&self, number: usize) -> Split {
        assert!(number < self.len(), "there is no split {number}");
        match &self.0 {
            Splits::Ruled(ruled) => {
                let segments = ruled.segments(number as u64);
                let first_row = if segments.is_empty() { ruled.row_after } else { None };
                Split::new(segments, first_row)
            }
            Splits::Listed(splits) => splits[number].clone(),
        }
    }

    pub(crate) fn splits(&self) -> impl Iterator<Item = Split> {
        (0..self.len()).map(|number| self.split(number))
    }

    /// One split with all that any split has. It may be much shorter than they are together.
    pub(crate) fn whole(&self) -> Split {
        match &self.0 {
            Splits::Ruled(ruled) => {
                let wanted = ruled.stretches.iter().filter(|stretch| stretch.len() > 0);
                Split::new(wanted.map(|stretch| stretch.segment.clone()), None)
            }
            Splits::Listed(splits) => {
                let mut segments: Vec<&Segment> = splits.iter().flat_map(|split| split.segments.iter()).collect();
                segments.dedup_by_key(|segment| segment.file);
                Split::new(segments.into_iter().cloned(), None)
            }
        }
    }

    /// The memory that it holds, roughly.
    pub(crate) fn weight(&self) -> usize {
        const LIST_ENTRY: usize = size_of::<Split>() + 32;
        match &self.0 {
            Splits::Ruled(ruled) => size_of_val(&*ruled.stretches) + size_of_val(&*ruled.starts),
            Splits::Listed(splits) => splits.iter().map(|split| LIST_ENTRY + size_of_val(&*split.segments)).sum(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The file and bytes of each segment of each split. A negative length is a file that cannot be split.
    fn cut(lens: &[i64], cut: Cut) -> String {
        let stretch = |(file, len): (usize, &i64)| Stretch {
            segment: Segment::of_bytes(file, 0, 0..len.unsigned_abs()),
            is_splittable: *len >= 0,
        };
        let plan = Plan::ruled(lens.iter().enumerate().map(stretch).collect(), cut, None).unwrap();
        let segment = |segment: &Segment| format!("{}:{:?}", segment.file, segment.bytes.clone().unwrap());
        let split = |split: Split| split.segments.iter().map(segment).collect::<Vec<_>>().join(" ");
        plan.splits().map(split).collect::<Vec<_>>().join(" | ")
    }

    #[test]
    fn a_size_cuts_each_file_alone() {
        assert_eq!(cut(&[25, 0, -30, 11], Cut::Size(10)), "0:0..10 | 0:10..20 | 0:20..25 | 1:0..0 | 2:0..30 | 3:0..11");
    }

    #[test]
    fn a_count_spans_files_and_goes_round_those_that_cannot_be_split() {
        assert_eq!(cut(&[2, 0, 4], Cut::Count(3)), "0:0..2 1:0..0 | 2:0..2 | 2:2..4");
        assert_eq!(cut(&[4, -6, 2], Cut::Count(4)), "0:0..3 | 0:3..4 | 1:0..6 | 2:0..2");
        assert_eq!(cut(&[-9], Cut::Count(3)), "0:0..9 |  | ");
    }
}
