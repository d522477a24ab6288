//! The cache and the scheduler together, over files whose reads fail, panic or stall on demand.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};

use parking_lot::Condvar;

use super::*;
use crate::engine::{Engine, OpenFile, OpenFiles};
use crate::view::{Options, Purpose};

/// Only a hang takes this long.
const HANG: Duration = Duration::from_mins(1);
const ROWS: usize = 300_000;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Error,
    Panic,
    Stall,
    /// Other digits, from a file whose times have not changed.
    Garble,
}

#[derive(Default)]
struct Faults {
    by_path: Mutex<HashMap<PathBuf, Fault>>,
    changed: Condvar,
    stalled_reads: AtomicUsize,
}

struct FaultyFile(File, PathBuf, Arc<Faults>);

impl OpenFile for FaultyFile {
    fn read_exact_at(&self, out: &mut [u8], offset: u64) -> io::Result<()> {
        let Self(file, path, faults) = self;
        let mut by_path = faults.by_path.lock();
        if by_path.get(path) == Some(&Fault::Stall) {
            faults.stalled_reads.fetch_add(1, Relaxed);
            faults.changed.notify_all();
            faults.changed.wait_while(&mut by_path, |by_path| by_path.get(path) == Some(&Fault::Stall));
        }
        OpenFile::read_exact_at(file, out, offset)?;
        match by_path.get(path) {
            Some(Fault::Error) => return Err(io::Error::other("the disk failed")),
            Some(Fault::Panic) => panic!("a bug, on purpose"),
            Some(Fault::Garble) => out.iter_mut().filter(|byte| **byte == b'1').for_each(|byte| *byte = b'2'),
            _ => {}
        }
        Ok(())
    }

    fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }
}

/// Two files of numbers as two splits of JSON. No text is kept, so every read goes to a file.
struct Fixture {
    folder: tempfile::TempDir,
    faults: Arc<Faults>,
    view: Arc<CachedView>,
    text: String,
}

impl Fixture {
    fn new() -> Self {
        let (folder, faults) = (tempfile::tempdir().unwrap(), Arc::<Faults>::default());
        let lines = |line: fn(usize) -> String| (0..ROWS).map(line).collect::<String>();
        for name in ["0", "1"] {
            std::fs::write(folder.path().join(name), lines(|n| format!("{n}\n"))).unwrap();
        }
        let shared = Arc::clone(&faults);
        let files =
            OpenFiles::new(move |path| Ok(Arc::new(FaultyFile(File::open(path)?, path.into(), Arc::clone(&shared)))));
        let engine = Engine::with_files(Budget::new(None, Some(2)), files);
        let options = Options::parse(["--format=jsonl"]).unwrap();
        let view = View::open_in(&engine, &[folder.path()], &options, Purpose::Mount).unwrap();
        Self {
            folder,
            faults,
            view: CachedView::new(view, &Cache::of_sizes(None)),
            text: lines(|n| format!("{{\"$0\":\"{n}\"}}\n")),
        }
    }

    fn set(&self, split: usize, fault: Option<Fault>) {
        let (path, mut by_path) = (self.folder.path().join(split.to_string()), self.faults.by_path.lock());
        match fault {
            Some(fault) => by_path.insert(path, fault),
            None => by_path.remove(&path),
        };
        self.faults.changed.notify_all();
    }

    fn await_stall(&self) {
        let (faults, mut by_path) = (&self.faults, self.faults.by_path.lock());
        assert!(
            !faults.changed.wait_while_for(&mut by_path, |_| faults.stalled_reads.load(Relaxed) == 0, HANG).timed_out()
        );
    }

    /// With a way to say that the answer is no longer wanted.
    fn ask_size(&self, split: usize) -> (Receiver<Result<u64>>, impl FnOnce() + use<>) {
        let (sender, receiver) = mpsc::channel();
        let answer = Answer::new(move |size| drop(sender.send(size)));
        let cancel = answer.canceller();
        self.view.size(split, answer);
        (receiver, cancel)
    }

    fn size(&self, split: usize) -> Result<usize> {
        self.ask_size(split).0.recv_timeout(HANG).unwrap().map(|size| size as usize)
    }

    fn open(&self, split: usize) -> Handle {
        assert_eq!(self.size(split).unwrap(), self.text.len());
        Handle::open(&self.view, split).unwrap()
    }
}

fn start_read(handle: &Handle, offset: usize, len: usize) -> Receiver<Result<String>> {
    let (sender, receiver) = mpsc::channel();
    let reply = move |slices: Result<&[io::IoSlice<'_>]>| {
        sender.send(slices.map(|slices| slices.iter().map(|slice| str::from_utf8(slice).unwrap()).collect())).ok();
    };
    handle.read(offset as u64, len, Box::new(reply));
    receiver
}

fn read(handle: &Handle, offset: usize, len: usize) -> Result<String> {
    start_read(handle, offset, len).recv_timeout(HANG).unwrap()
}

#[test]
fn any_range_reads_back() {
    let (fixture, mut dice) = (Fixture::new(), fastrand::Rng::with_seed(1));
    let (handle, text) = (fixture.open(0), &fixture.text);
    for (offset, len) in (0..8).map(|_| (dice.usize(..text.len()), dice.usize(..3 << 20))).chain([(text.len(), 9)]) {
        assert!(read(&handle, offset, len).unwrap() == text[offset..text.len().min(offset + len)]);
    }
}

#[test]
fn a_split_that_cannot_be_sized_fails_alone_and_is_tried_again() {
    for (fault, cause) in [(Fault::Error, "/1: the disk failed"), (Fault::Panic, "internal error: a bug, on purpose")] {
        let fixture = Fixture::new();
        fixture.set(1, Some(fault));
        assert!(fixture.size(1).unwrap_err().to_string().ends_with(cause));
        assert!(Handle::open(&fixture.view, 1).is_err());
        assert_eq!(fixture.size(0).unwrap(), fixture.text.len());
        fixture.set(1, None);
        std::thread::sleep(RETRY_AFTER);
        assert_eq!(fixture.size(1).unwrap(), fixture.text.len());
    }
}

#[test]
fn a_read_gives_the_right_bytes_or_fails() {
    let fixture = Fixture::new();
    let handle = fixture.open(1);
    for (fault, cause) in
        [(Fault::Error, "the disk failed"), (Fault::Panic, "on purpose"), (Fault::Garble, "no longer gives")]
    {
        fixture.set(1, Some(fault));
        assert!(read(&handle, 1000, 50).unwrap_err().to_string().contains(cause));
        fixture.set(1, None);
        assert_eq!(read(&handle, 1000, 50).unwrap(), fixture.text[1000..1050]);
    }
}

#[test]
fn a_stalled_file_holds_up_only_its_own_split() {
    let fixture = Fixture::new();
    let (handle, offsets) = (fixture.open(1), (0..fixture.text.len() - 50).step_by(100_000));
    fixture.set(1, Some(Fault::Stall));
    let stalled: Vec<_> = offsets.map(|offset| (offset, start_read(&handle, offset, 50))).collect();
    fixture.await_stall();
    assert_eq!(read(&fixture.open(0), 0, 50).unwrap(), fixture.text[..50]);
    fixture.set(1, None);
    for (offset, reply) in stalled {
        assert_eq!(reply.recv_timeout(HANG).unwrap().unwrap(), fixture.text[offset..offset + 50]);
    }
}

#[test]
fn sizing_stops_when_the_last_asker_has_gone() {
    for askers_left in [0, 1] {
        let fixture = Fixture::new();
        fixture.set(1, Some(Fault::Stall));
        let (first, cancel) = fixture.ask_size(1);
        let _others: Vec<_> = (0..askers_left).map(|_| fixture.ask_size(1)).collect();
        fixture.await_stall();
        cancel();
        fixture.set(1, None);
        assert_eq!(first.recv_timeout(HANG).unwrap().is_ok(), askers_left > 0);
        let encoded = fixture.view.view.engine().stats.snapshot()["bytes_rendered"].as_u64().unwrap() as usize;
        assert_eq!(encoded == fixture.text.len(), askers_left > 0);
        assert_eq!(fixture.size(1).unwrap(), fixture.text.len());
    }
}
