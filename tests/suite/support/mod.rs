//! Running splitfs, as a library and as a command, on files in a scratch directory.

pub(crate) mod formats;
pub(crate) mod model;
pub(crate) mod mounted;

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Once;

use splitfs::{Options, View};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_splitfs");

pub(crate) fn data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(path)
}

/// The entries of a directory, sorted.
pub(crate) fn list(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

pub(crate) struct Scratch(tempfile::TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    /// A copy of one of the tables in the test data.
    pub(crate) fn table(&self, name: &str) -> PathBuf {
        let (from, to) = (data(&format!("zebra/{name}/table")), self.path(name));
        assert!(Command::new("cp").arg("-R").args([&from, &to]).status().unwrap().success());
        to
    }
}

/// Opens a view with the least memory that is allowed, so that small inputs go the way of large ones.
pub(crate) fn open(sources: &[impl AsRef<Path>], options: &str) -> splitfs::Result<View> {
    static BUDGET: Once = Once::new();
    BUDGET.call_once(|| assert!(splitfs::set_memory_budget(16 << 20)));
    View::open(sources, &Options::parse(options.split_whitespace())?)
}

pub(crate) fn read_split(view: &View, split: usize) -> splitfs::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    view.write([split], &mut bytes).map(|()| bytes)
}

/// Each split, read by itself. The last is read first, so that none can lean on the one before.
#[track_caller]
pub(crate) fn splits(sources: &[impl AsRef<Path>], options: &str) -> Vec<Vec<u8>> {
    let read = |view: View| (0..view.split_count()).rev().map(|split| read_split(&view, split)).collect();
    match open(sources, options).and_then(read) {
        Ok::<Vec<_>, _>(splits) => splits.into_iter().rev().collect(),
        Err(error) => panic!("{options}: {error}"),
    }
}

/// The splits of one source, end to end.
#[track_caller]
pub(crate) fn text(source: &Path, options: &str) -> String {
    String::from_utf8(splits(&[source], options).concat()).unwrap()
}

/// Like `assert_eq!`, but shows only the first difference.
#[track_caller]
pub(crate) fn assert_same(found: &[u8], wanted: &[u8], context: &str) {
    if found != wanted {
        let at = found.iter().zip(wanted).take_while(|(a, b)| a == b).count();
        let near = |bytes: &[u8]| bytes[at.saturating_sub(60)..bytes.len().min(at + 60)].escape_ascii().to_string();
        let lengths = (found.len(), wanted.len());
        panic!("{context}: lengths {lengths:?} differ at {at}\n found: {}\nwanted: {}", near(found), near(wanted));
    }
}

/// Runs the command with at most `mib` MiB of heap. The other limits turn a runaway into a failure.
pub(crate) fn run_within(mib: usize, arguments: &str, sources: &[impl AsRef<Path>]) -> Output {
    let script = format!(r#"ulimit -v 2097152 && ulimit -d {} && ulimit -t 30 && exec timeout 300 "$@""#, mib << 10);
    let mut command = Command::new("sh");
    command.args(["-c", &script, "sh", BINARY]).args(arguments.split_whitespace());
    command.args(["--memory", "16M"]).args(sources.iter().map(AsRef::as_ref)).output().unwrap()
}

pub(crate) fn run(arguments: &str, sources: &[impl AsRef<Path>]) -> Output {
    run_within(512, arguments, sources)
}

#[track_caller]
pub(crate) fn succeeded(output: Output) -> Vec<u8> {
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The command ended with `status`, wrote no data, and said all of `words`.
#[track_caller]
pub(crate) fn assert_refused(output: &Output, status: i32, words: &[&str]) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{message:.500}");
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message:.500}");
    assert!(output.stdout.is_empty() && !message.contains("internal error"), "{message:.500}");
}

pub(crate) fn json_lines(bytes: &[u8]) -> Vec<serde_json::Value> {
    serde_json::Deserializer::from_slice(bytes).into_iter().map(Result::unwrap).collect()
}

/// The lines of `splits --json`.
pub(crate) fn saved_plan(sources: &[impl AsRef<Path>], options: &str) -> Vec<serde_json::Value> {
    let mut command = Command::new(BINARY);
    command.args(["splits", "--json"]).args(options.split_whitespace()).args(sources.iter().map(AsRef::as_ref));
    json_lines(&succeeded(command.output().unwrap()))
}

/// What `cat --plan` gives under `options`, for a plan made under `plan`.
pub(crate) fn cat_saved_plan(sources: &[impl AsRef<Path>], plan: &str, options: &str) -> Vec<u8> {
    let (scratch, lines) = (Scratch::new(), saved_plan(sources, plan));
    let saved = scratch.write("plan", lines.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
    succeeded(run(&format!("cat {options} --plan {}", saved.display()), sources))
}

/// One member, frame or stream, in the codec of a file with this suffix.
pub(crate) fn pack(suffix: &str, bytes: &[u8]) -> Vec<u8> {
    match suffix {
        "gz" => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(bytes).unwrap();
            encoder.finish().unwrap()
        }
        "deflate" => formats::compress("gz", bytes),
        "zst" => zstd::encode_all(bytes, 1).unwrap(),
        // Blocks of 100 kB.
        "bz2" => {
            let mut packed = Vec::new();
            bzip2::read::BzEncoder::new(bytes, bzip2::Compression::fast()).read_to_end(&mut packed).unwrap();
            packed
        }
        _ => bytes.to_vec(),
    }
}
