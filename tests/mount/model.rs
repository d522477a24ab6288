//! Random operations on a mount, against a model. The text is several times the memory, so what is read has
//! mostly been evicted, and comes back from a seek point. `cargo test` runs these, and `run` the rest of this folder.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::support::formats::{yarn_file, yarn_log};
use crate::support::model::{self, ALL, Row};
use crate::support::mounted::{Mounted, attribute};
use crate::support::{Scratch, assert_same, list, pack};

const BYTES: usize = 48 << 20;

/// A directory of the mount, and what it should hold.
struct Directory {
    view: &'static str,
    names: Vec<String>,
    files: Vec<Vec<u8>>,
    rows: Option<Vec<usize>>,
}

impl Directory {
    fn new(view: &'static str, suffix: &str, splits: impl Iterator<Item = Vec<String>>) -> Self {
        let (files, rows): (Vec<_>, _) = splits.map(|lines| (lines.concat().into_bytes(), lines.len())).unzip();
        let names = (0..files.len()).map(|split| format!("split-{split:05}.{suffix}")).collect();
        Self { view, names, files, rows: Some(rows) }
    }

    fn check_something(&self, root: &Path, dice: &mut Rng) {
        let (directory, split) = (root.join(self.view), dice.usize(..self.files.len()));
        let (path, wanted) = (directory.join(&self.names[split]), &self.files[split]);
        match dice.u8(..12) {
            0 => assert_eq!(list(&directory), self.names.iter().map(|name| directory.join(name)).collect::<Vec<_>>()),
            1 => assert_eq!(path.with_extension("other").metadata().unwrap_err().kind(), ErrorKind::NotFound),
            2 => assert_eq!(path.metadata().unwrap().len(), wanted.len() as u64),
            3 => {
                assert_eq!(attribute(&path, "index"), Some(split.to_string()));
                assert_eq!(attribute(&path, "rows"), self.rows.as_ref().map(|rows| rows[split].to_string()));
            }
            _ => {
                let file = File::open(&path).unwrap();
                let mut offset = dice.usize(..=wanted.len());
                if dice.u8(..6) == 0 {
                    offset = dice.choice([0, wanted.len().saturating_sub(99), wanted.len() + 1]).unwrap();
                }
                // Reads on from there, or turns back.
                for _ in 0..dice.usize(1..4) {
                    let longest = dice.choice([9, 9000, 900_000]).unwrap();
                    let len = dice.usize(..longest);
                    let range = offset.min(wanted.len())..(offset + len).min(wanted.len());
                    let context = format!("{} at {offset}", path.display());
                    assert_same(&read_uncached(&file, offset, len), &wanted[range], &context);
                    offset = if dice.u8(..4) == 0 { offset.saturating_sub(len) } else { offset + len };
                }
            }
        }
    }
}

fn read_uncached(file: &File, offset: usize, len: usize) -> Vec<u8> {
    rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    let mut bytes = vec![0; len];
    let read = file.read_at(&mut bytes, offset as u64).unwrap();
    bytes.truncate(read);
    bytes
}

/// Returns how many times text was not in the cache.
fn exercise(sources: &[PathBuf], options: &str, directories: &[Directory]) -> u64 {
    assert!(directories[0].files.iter().map(Vec::len).sum::<usize>() > BYTES * 9 / 10);
    let mount = Mounted::new(sources, options);
    std::thread::scope(|scope| {
        for seed in 0..3 {
            let (root, mut dice) = (&mount.root, Rng::with_seed(seed));
            scope.spawn(move || {
                for directory in directories.iter().cycle().take(20) {
                    directory.check_something(root, &mut dice);
                }
            });
        }
    });
    let stats: serde_json::Value = serde_json::from_str(&attribute(&mount.root, "stats").unwrap()).unwrap();
    stats["cache_misses"].as_u64().unwrap()
}

fn exercise_tables(merge: bool) {
    let (scratch, dice) = (Scratch::new(), &mut Rng::with_seed(7));
    let tables = [(); 2].map(|()| model::rows(dice, 3000, 99_999, 1, BYTES / 3000));
    let roots = [scratch.path("a"), scratch.path("b")];
    model::write(&roots[0], &[&tables[0]], [("gz", 5000), ("none", 70_000), ("gz", 1 << 30)]);
    model::write(&roots[1], &[&tables[1][..999], &tables[1][999..]], [("lzo", 9000), ("gz", 999), ("none", 1 << 20)]);
    let mut rows: Vec<(usize, &Row)> = tables.iter().flatten().enumerate().collect();
    if merge {
        rows.sort_by_key(|(_, row)| &row.k);
    }
    let (plan, each) = if merge { ("--merge --splits 1", 6000) } else { ("--split-rows 2500", 2500) };
    let directory = |view, entries: &[&str]| {
        let lines = |rows: &[(usize, &Row)]| rows.iter().map(|(id, row)| row.line(*id, entries)).collect();
        Directory::new(view, "jsonl", rows.chunks(each).map(lines))
    };
    let directories = [directory("", &ALL), directory("@columns+m#{a},n", &["m#{a}", "n"])];
    assert!(exercise(&roots, &format!("--format jsonl --row-id {plan}"), &directories) > 5);
}

#[test]
fn a_union_of_tables() {
    exercise_tables(false);
}

#[test]
fn a_merge() {
    exercise_tables(true);
}

/// Two fields a line. No stretch of the text is like another.
fn lines() -> Vec<String> {
    let dice = &mut Rng::with_seed(8);
    let runs: Vec<String> = (0..999).map(|_| dice.alphanumeric().to_string().repeat(dice.usize(..200))).collect();
    let filler = runs.concat();
    let line = |row| format!("{row}\tx{}\n", &filler[dice.usize(..60_000)..][..dice.usize(..16_000)]);
    (0..BYTES / 8000).map(line).collect()
}

fn exercise_text(codec: &str, options: &str, suffix: &str, convert: fn(&String) -> String) -> u64 {
    let (scratch, lines) = (Scratch::new(), lines());
    let members: Vec<_> = lines.concat().as_bytes().chunks(BYTES / 3).map(|part| pack(codec, part)).collect();
    let file = scratch.write(&format!("t.{codec}"), members.concat());
    let first_field = |line: &String| format!("{}\n", line.split_once('\t').unwrap().0);
    let directory = |view, suffix, convert: &dyn Fn(&String) -> String| {
        Directory::new(view, suffix, lines.chunks(2500).map(|lines| lines.iter().map(convert).collect()))
    };
    let mut directories = vec![directory("", suffix, &convert)];
    directories.extend((suffix == "csv").then(|| directory("@columns+$0", "csv", &first_field)));
    exercise(&[file], &format!("--split-rows 2500 {options}"), &directories)
}

#[test]
fn raw_text() {
    exercise_text("tsv", "", "tsv", String::clone);
}

#[test]
fn converted_text() {
    assert!(exercise_text("tsv", "--format csv", "csv", |line| line.replacen('\t', ",", 1)) > 5);
}

#[test]
fn gzip() {
    assert!(exercise_text("gz", "", "txt", String::clone) > 5);
}

#[test]
fn zstd() {
    assert!(exercise_text("zst", "", "txt", String::clone) > 5);
}

#[test]
fn bzip2() {
    assert!(exercise_text("bz2", "", "txt", String::clone) > 5);
}

#[test]
fn yarn_logs() {
    let (scratch, text) = (Scratch::new(), lines().concat().into_bytes());
    let files = [&text[..BYTES / 2], b"", &text[BYTES / 2..]].map(<[u8]>::to_vec).to_vec();
    let names = ["a", "b", "c"];
    let value = names.iter().zip(&files).map(|(name, log)| yarn_log(name, log)).collect::<Vec<_>>().concat();
    let node = scratch.write("node_1", yarn_file("gz", vec![("container_1", value)]));
    let names = names.map(|name| format!("container_1.{name}")).to_vec();
    assert!(exercise(&[node], "", &[Directory { view: "", names, files, rows: None }]) > 5);
}

/// Seek points fall between the halves of surrogate pairs.
#[test]
fn utf16() {
    let (scratch, pairs) = (Scratch::new(), "📜".repeat(2000));
    let encode = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let (numbers, rest) = (|| (0..BYTES / pairs.len()).map(|row| format!("{row}\t")), format!("{pairs}\n"));
    let stored_rest = encode(&rest);
    let stored: Vec<_> = numbers().map(|number| [&encode(&number)[..], &stored_rest].concat()).collect();
    let file = scratch.write("t", [encode("\u{feff}"), stored.concat()].concat());
    let lines = numbers().map(|number| number + &rest).collect();
    assert!(exercise(&[file], "", &[Directory::new("", "txt", [lines].into_iter())]) > 5);
}

/// So much is added to these rows that pieces end in the middle of chunks.
#[test]
fn short_rows_under_a_wide_header() {
    let (scratch, name) = (Scratch::new(), "n".repeat(2000));
    let rows: Vec<_> = (0..BYTES / name.len()).map(|row| row.to_string()).collect();
    let file = scratch.write("t.tsv.bz2", pack("bz2", format!("a\t{name}\n{}", rows.join("\r\n")).as_bytes()));
    let lines = rows.iter().map(|row| format!("{{\"a\":\"{row}\",\"{name}\":null}}\n")).collect();
    let directory = Directory::new("", "jsonl", [lines].into_iter());
    assert!(exercise(&[file], "--input-header --format jsonl", &[directory]) > 5);
}
