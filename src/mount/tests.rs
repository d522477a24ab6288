//! Faults that no real source can be made to have, under a real mount.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fuser::{Config, Session};

use super::adapter::Adapter;
use super::tree::Tree;
use super::waiting::Waiting;
use crate::cache::{Cache, CachedView};
use crate::error::Result;
use crate::io::file::SourceFile;
use crate::plan::{Location, PlanRequest, Segment, Split};
use crate::source::{Counted, Facts, Fault, Piece, Pieces, ScanRequest, Scanner, Span, Table};
use crate::value::{Column, Sink};
use crate::view::open::Listing;
use crate::view::{Options, View};

/// Panics while it reads the table's second part, as long as the switch is on.
struct Buggy<T>(T, Arc<AtomicBool>);

impl Table for Buggy<Arc<dyn Table>> {
    fn kind(&self) -> &'static str {
        self.0.kind()
    }

    fn columns(&self) -> &[Column] {
        self.0.columns()
    }

    fn describe(&self) -> Result<Facts> {
        self.0.describe()
    }

    fn plan(&self, request: &PlanRequest) -> Result<Vec<Split>> {
        self.0.plan(request)
    }

    fn locate(&self, segment: &Segment) -> Result<Location> {
        self.0.locate(segment)
    }

    fn count(&self, split: &Split) -> Result<Counted> {
        self.0.count(split)
    }

    fn descriptor(&self, split: &Split) -> Result<(serde_json::Value, Vec<Segment>)> {
        self.0.descriptor(split)
    }

    fn reader(self: Arc<Self>, request: ScanRequest) -> Result<Box<dyn Scanner>> {
        Ok(Box::new(Buggy(Arc::clone(&self.0).reader(request)?, Arc::clone(&self.1))))
    }

    fn verify(self: Arc<Self>, report: &mut (dyn FnMut(Fault) + Send)) -> Result<()> {
        Arc::clone(&self.0).verify(report)
    }
}

impl Scanner for Buggy<Box<dyn Scanner>> {
    fn columns(&self) -> &[Column] {
        self.0.columns()
    }

    fn files(&self, split: &Split) -> Vec<Arc<SourceFile>> {
        self.0.files(split)
    }

    fn pieces<'a>(&'a self, split: &'a Split) -> Pieces<'a> {
        self.0.pieces(split)
    }

    fn pieces_again<'a>(&'a self, split: &'a Split, spans: &'a [Span]) -> Pieces<'a> {
        self.0.pieces_again(split, spans)
    }

    fn scan(&self, split: &Split, piece: Piece, sink: &mut dyn Sink) -> Result<()> {
        assert!(!(self.1.load(Relaxed) && split.segments[0].file == 1), "a bug, on purpose");
        self.0.scan(split, piece, sink)
    }
}

#[test]
fn a_panic_in_a_worker_fails_one_read_and_the_mount_lives() {
    let (options, broken) = (Options::default(), Arc::new(AtomicBool::new(true)));
    let listing = Listing::of(&["demo/weblog"], None).unwrap();
    let (roots, kind) = (listing.roots.clone(), listing.kind);
    let source = Arc::new(Buggy(listing.open(&options.source).unwrap(), Arc::clone(&broken)));
    let view = View::of_source(roots, kind, source, &options, true).unwrap();
    // With no text kept, every read renders.
    let cache = Cache::new(&view, None, false);
    let tree = Arc::new(Tree::new(CachedView::new(view, &cache), false).unwrap());
    let mountpoint = tempfile::tempdir().unwrap();
    let adapter = Adapter { tree, notifier: Arc::default(), waiting: Waiting::default() };
    let session = Session::new(adapter, mountpoint.path(), &Config::default()).unwrap().spawn().unwrap();

    let path = |split: usize| mountpoint.path().join(format!("split-0000{split}.tsv"));
    let read = |split| {
        std::fs::read_to_string(path(split)).map(|text| text.lines().count()).map_err(|error| error.raw_os_error())
    };
    assert_eq!(path(1).metadata().unwrap().len(), 1);
    assert_eq!([0, 1, 2].map(read), [Ok(6666), Err(Some(libc::EIO)), Ok(6667)]);

    broken.store(false, Relaxed);
    std::thread::sleep(2 * crate::cache::RETRY_AFTER);
    assert!(path(1).metadata().unwrap().len() > 1, "the split is sized again");
    broken.store(true, Relaxed);
    assert_eq!(read(1), Err(Some(libc::EIO)));
    broken.store(false, Relaxed);
    assert_eq!(read(1), Ok(6667));
    session.umount_and_join().unwrap();
}
