//! `.splits.jsonl`. With many splits it is large, so only its outline is kept, and lines are made as they are read.

use std::ops::Range;

use crate::error::{Error, ErrorKind, Result};
use crate::view::View;

pub(super) const NAME: &str = ".splits.jsonl";
/// Lines that are made together.
const GROUP: usize = 64;

pub(super) struct Manifest {
    /// Where each group starts, and then the end.
    starts: Vec<u64>,
}

fn lines(view: &View, groups: Range<usize>) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    for split in groups.start * GROUP..(groups.end * GROUP).min(view.split_count()) {
        view.write_plan_line(split, view.source().properties.rows.are_numbered(), &mut text)?;
    }
    Ok(text)
}

impl Manifest {
    pub(super) fn measure(view: &View) -> Result<Self> {
        let mut starts = vec![0];
        for group in 0..view.split_count().div_ceil(GROUP) {
            starts.push(starts[group] + lines(view, group..group + 1)?.len() as u64);
        }
        Ok(Self { starts })
    }

    pub(super) fn len(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    pub(super) fn read(&self, view: &View, offset: u64, len: usize) -> Result<Vec<u8>> {
        let (start, end) = (offset.min(self.len()), offset.saturating_add(len as u64).min(self.len()));
        let first = self.starts.partition_point(|at| *at <= start) - 1;
        let groups = first..self.starts.partition_point(|at| *at < end).max(first);
        let (base, text) = (self.starts[first], lines(view, groups.clone())?);
        if base + text.len() as u64 != self.starts[groups.end] {
            return Err(Error::new(ErrorKind::Changed, "the plan is no longer the one that was measured"));
        }
        Ok(text[(start - base) as usize..(end - base) as usize].to_vec())
    }
}
