//! `splitfs verify` finds every fault, and says where it is.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::formats::{self, Record, TFile};
use crate::support::model::{int, tuple};
use crate::support::{Scratch, json_lines, pack, run, succeeded};

/// Rows `first..first + 30`, in three blocks of ten.
fn part(codec: &'static str, first: u8, change: impl FnOnce(&mut [Record])) -> TFile {
    let mut records: Vec<_> = (first..first + 30).map(|row| (vec![row], tuple(&[int(Some(row.into()))]))).collect();
    change(&mut records);
    TFile::new(codec, true, 130, &records)
}

fn sound(first: u8) -> TFile {
    part("gz", first, |_| ())
}

fn table(scratch: &Scratch, a: [TFile; 2], b: [TFile; 2]) -> PathBuf {
    let root = scratch.path("t");
    formats::write_table(&root, "a:int,b:int", "[a];[b]", Some("a"), &[("a:int", a.into()), ("b:int", b.into())]);
    root
}

/// Each fault is in the given file, has the given `[block, first_row, rows]`, and has the given words in its message.
#[track_caller]
fn assert_faults(root: &Path, wanted: &[(&str, Value, &str)]) -> Vec<Value> {
    let output = run("verify --json", &[root]);
    let faults = json_lines(&output.stdout);
    assert_eq!((output.status.code(), faults.len()), (Some(1), wanted.len()), "{faults:#?}");
    for (fault, (file, place, words)) in faults.iter().zip(wanted) {
        assert_eq!(fault["path"], root.join(file).to_str().unwrap(), "{fault}");
        assert_eq!(json!([fault["block"], fault["first_row"], fault["rows"]]), *place, "{fault}");
        assert!(fault["error"].as_str().unwrap().contains(words), "{fault}");
    }
    assert_eq!(String::from_utf8(run("verify", &[root]).stdout).unwrap().lines().count(), wanted.len());
    faults
}

#[test]
fn a_sound_table_has_no_faults() {
    let scratch = Scratch::new();
    let root = [table(&scratch, [0, 30].map(sound), [0, 30].map(sound))];
    assert!(succeeded(run("verify", &root)).ends_with(b": no faults\n"));
    assert_eq!(succeeded(run("verify --json", &root)), b"");
}

#[test]
fn every_bad_checksum_is_listed_with_its_bytes_and_rows() {
    let (scratch, mut a, mut b) = (Scratch::new(), [0, 30].map(sound), [0, 30].map(sound));
    for block in a[0].blocks.iter_mut().step_by(2).chain([&mut b[1].blocks[1]]) {
        *block.stored.last_mut().unwrap() ^= 1;
    }
    let bytes = json!([16 + b[1].blocks[0].stored.len(), b[1].blocks[1].stored.len()]);
    let wanted = [
        ("CG0/part-0", json!([0, 0, 10]), "checksum"),
        ("CG0/part-0", json!([2, 20, 10]), "checksum"),
        ("CG1/part-1", json!([1, 40, 10]), "checksum"),
    ];
    let faults = assert_faults(&table(&scratch, a, b), &wanted);
    assert_eq!(json!([faults[2]["offset"], faults[2]["length"]]), bytes);
}

#[test]
fn blocks_that_do_not_hold_their_counts() {
    let (scratch, mut b) = (Scratch::new(), [0, 30].map(sound));
    (b[0].blocks[0].records, b[0].blocks[1].records) = (9, 11);
    let wanted = [("CG1/part-0", json!([0, 0, 9]), "9 records"), ("CG1/part-0", json!([1, 9, 11]), "11 records")];
    assert_faults(&table(&scratch, [0, 30].map(sound), b), &wanted);
}

#[test]
fn parts_that_are_not_what_meta_lists() {
    let scratch = Scratch::new();
    let root = table(&scratch, [0, 30].map(sound), [0, 30].map(sound));
    let mut short = sound(30);
    short.blocks.pop();
    fs::write(root.join("CG1/part-1"), short.bytes()).unwrap();
    fs::remove_file(root.join("CG0/part-0")).unwrap();
    let wanted = [
        ("CG0/part-0", json!([null, 0, 30]), "missing"),
        ("CG1/.meta", json!([null, null, null]), "bytes"),
        ("CG1/part-1", json!([null, 30, 30]), "20 rows"),
    ];
    assert_faults(&root, &wanted);
}

#[test]
fn keys_out_of_order_in_a_block_and_between_parts() {
    let parts = || [part("none", 50, |records| records.swap(13, 14)), sound(0)];
    let in_block = |file| (file, json!([1, 10, 10]), "row 14: its key is below");
    let between = |file| (file, json!([null, 30, 30]), "below the last of the part before");
    let wanted = [in_block("CG0/part-0"), in_block("CG1/part-0"), between("CG0/part-1"), between("CG1/part-1")];
    assert_faults(&table(&Scratch::new(), parts(), parts()), &wanted);
}

#[test]
fn keys_that_differ_between_groups_and_values_that_are_not_rows() {
    let b = [part("none", 0, |records| records[4].0 = vec![3]), part("lzo", 30, |records| records[29].1[5] = 0x99)];
    let wanted = [("CG1/part-0", json!([null, 0, 30]), "group CG0"), ("CG1/part-1", json!([2, 50, 10]), "row 29")];
    assert_faults(&table(&Scratch::new(), [0, 30].map(sound), b), &wanted);
}

#[test]
fn every_damaged_text_file_is_listed() {
    let scratch = Scratch::new();
    scratch.write("in/a.gz", &pack("gz", b"1\n2\n")[..15]);
    scratch.write("in/b.csv", "a,b\n");
    scratch.write("in/c.csv", "a,b\n1,\"open\n");
    let nowhere = json!([null, null, null]);
    assert_faults(&scratch.path("in"), &[("a.gz", nowhere.clone(), "a.gz"), ("c.csv", nowhere, "line 2")]);
}
