//! Getting the pages that hold some rows of a part.
//!
//! Groups do not end their blocks at the same rows, and a block is many pieces long. So workers on neighbouring
//! pieces share pages through the block cache, and one that would wait for a page inflates a later one instead.

use std::ops::Range;
use std::sync::Arc;

use super::RecordLayout;
use crate::engine::Engine;
use crate::error::Result;
use crate::format::tfile::{Page, PageRef, TFile};

/// Less than this is not worth a second thread.
const SMALL: usize = 256 << 10;

/// Records for which every file has one page.
pub(super) struct Window {
    pub(super) records: Range<u64>,
    /// Their values are tuples.
    pub(super) pages: Vec<Arc<Page>>,
}

pub(super) struct Loader<'a> {
    pub(super) engine: &'a Engine,
    /// The part, in each group that is needed.
    pub(super) tfiles: Vec<TFile>,
    pub(super) layout: &'a dyn RecordLayout,
    /// The memory that one page may take.
    pub(super) page_limit: usize,
}

impl Loader<'_> {
    /// Pages that have been checked. Other workers want the records up to `horizon` next.
    pub(super) fn pages(&self, records: Range<u64>, horizon: u64) -> Result<Vec<Window>> {
        self.windows(
            records,
            |tfile, record| tfile.page_of(record, self.page_limit),
            |wanted, _| self.load(wanted, horizon),
        )
    }

    /// Only these records, decoded on all cores and [not checked](PageRef::load_partly).
    pub(super) fn partial_pages(&self, records: Range<u64>) -> Result<Vec<Window>> {
        self.windows(records, TFile::block_of, |wanted, records| {
            if wanted.iter().map(PageRef::weight).sum::<usize>() < SMALL {
                return wanted.iter().map(PageRef::load).collect();
            }
            let mut slowest_first: Vec<_> = wanted.iter().enumerate().collect();
            slowest_first.sort_by_key(|(_, page)| std::cmp::Reverse(page.bytes_before(records.end)));
            let mut pages = vec![None; wanted.len()];
            let load_partly = |(slot, page): (usize, &PageRef)| Ok((slot, page.load_partly(records.clone())?));
            self.engine.ordered(slowest_first.into_iter().map(Ok), load_partly, |(slot, page)| {
                pages[slot] = Some(page);
                Ok(())
            })?;
            Ok(pages.into_iter().flatten().collect())
        })
    }

    fn windows(
        &self,
        mut records: Range<u64>,
        find: impl Fn(&TFile, u64) -> Result<PageRef>,
        load: impl Fn(&[PageRef], &Range<u64>) -> Result<Vec<Arc<Page>>>,
    ) -> Result<Vec<Window>> {
        let mut windows = Vec::new();
        while !records.is_empty() {
            let wanted = self.tfiles.iter().map(|tfile| find(tfile, records.start)).collect::<Result<Vec<_>>>()?;
            let window = records.start..wanted.iter().map(|page| page.records.end).fold(records.end, u64::min);
            let mut pages = load(&wanted, &window)?;
            for (page, wanted) in pages.iter_mut().zip(&wanted) {
                wanted.used(page, window.end - window.start);
                if let Some(tuples) = self.layout.tuples(page, window.clone()) {
                    *page = Arc::new(tuples);
                }
            }
            records.start = window.end;
            windows.push(Window { records: window, pages });
        }
        Ok(windows)
    }

    /// Loads `wanted`, which has a page of each file.
    fn load(&self, wanted: &[PageRef], horizon: u64) -> Result<Vec<Arc<Page>>> {
        let mut pages = wanted.iter().map(PageRef::try_load).collect::<Result<Vec<_>>>()?;
        let mut ends: Vec<u64> = wanted.iter().map(|page| page.records.end).collect();
        let mut room = self.engine.budget.blocks_per_scan().saturating_sub(wanted.iter().map(PageRef::weight).sum());
        // Going further ahead than the other workers can use would only touch more fresh memory.
        for _ in 0..wanted.len().max(self.engine.budget.threads - 1) {
            if pages.iter().all(Option::is_some) {
                break;
            }
            let Some(weight) = self.load_ahead(&mut ends, horizon, room) else { break };
            room -= weight;
            for (page, wanted) in pages.iter_mut().zip(wanted).filter(|(page, _)| page.is_none()) {
                *page = wanted.try_load()?;
            }
        }
        pages.into_iter().zip(wanted).map(|(page, wanted)| page.map_or_else(|| wanted.load(), Ok)).collect()
    }

    /// Loads the page that will be needed soonest, and returns its weight. `ends` says how far each file is loaded. A
    /// failure is for the piece that needs that page to report.
    fn load_ahead(&self, ends: &mut [u64], horizon: u64, room: usize) -> Option<usize> {
        let slot = (0..ends.len()).min_by_key(|slot| ends[*slot])?;
        if ends[slot] >= horizon {
            return None;
        }
        let page = self.tfiles[slot].page_of(ends[slot], self.page_limit).ok()?;
        if page.weight() > room {
            return None;
        }
        page.try_load().ok()?;
        ends[slot] = page.records.end;
        Some(page.weight())
    }
}
