//! A small file that claims a huge size, or inflates to one, is refused within little memory.

use std::path::{Path, PathBuf};

use crate::support::formats::{self, Block, TFile, blob, vlong, yarn_file, yarn_log};
use crate::support::model::tuple;
use crate::support::{Scratch, assert_refused, assert_same, data, pack, run_within, succeeded};

#[track_caller]
fn refused(mib: usize, source: &Path, words: &[&str]) {
    let output = run_within(mib, "cat --format jsonl", &[source]);
    assert_refused(&output, 1, &[&[source.to_str().unwrap()], words].concat());
}

fn one_block(scratch: &Scratch, codec: &'static str, stored: Vec<u8>, raw: i64, records: i64) -> PathBuf {
    let blocks = vec![Block { stored, raw, records, last_key: Vec::new() }];
    scratch.write("t.tfile", TFile { codec, blocks, ..TFile::default() }.bytes())
}

fn one_row(scratch: &Scratch, schema: &str, row: Vec<u8>) -> PathBuf {
    let part = TFile::new("gz", false, 1 << 20, &[(Vec::new(), row)]);
    formats::write_table(&scratch.path("t"), schema, "", None, &[(schema, vec![part])]);
    scratch.path("t")
}

#[test]
fn a_block_that_claims_more_than_it_holds() {
    let scratch = Scratch::new();
    for codec in ["none", "gz", "lzo"] {
        let stored = formats::compress(codec, b"\0\x01x");
        for (raw, records) in [(1 << 40, 1), (i64::MAX, 1), (-1, 1), (3, 1 << 40)] {
            refused(32, &one_block(&scratch, codec, stored.clone(), raw, records), &[]);
        }
    }
    // These claims are possible for so many stored bytes.
    refused(32, &one_block(&scratch, "gz", vec![0; 3 << 20], 3 << 30, 1), &["limit"]);
    refused(32, &one_block(&scratch, "gz", vec![0; 2 << 20], 1 << 30, 1 << 28), &["block 0"]);
}

#[test]
fn a_block_that_inflates_to_more_than_it_claims() {
    let scratch = Scratch::new();
    for codec in ["gz", "lzo"] {
        let stored = formats::compress(codec, &vec![0; 40 << 20]);
        for raw in [2, 6 << 20] {
            refused(32, &one_block(&scratch, codec, stored.clone(), raw, 1), &["block 0"]);
        }
    }
}

#[test]
fn a_row_or_key_over_the_limit() {
    let scratch = Scratch::new();
    let records = [([blob(b""), blob(&vec![0; 65 << 20])], "64 MiB"), ([blob(&vec![0; 9 << 20]), blob(b"")], "key")];
    for (record, words) in records {
        let raw = record.concat();
        let file = one_block(&scratch, "gz", formats::compress("gz", &raw), raw.len() as i64, 1);
        refused(32, &file, &["limit", words]);
    }
}

#[test]
fn a_line_that_never_ends() {
    let scratch = Scratch::new();
    refused(256, &scratch.write("t.zst", pack("zst", &vec![b'x'; 16 << 20]).repeat(1000)), &["limit of 64 MiB"]);
}

#[test]
fn a_value_that_claims_a_huge_length() {
    let scratch = Scratch::new();
    for tag in [0x32, 0x3C, 0x64, 0x6E, 0x78] {
        for first in [0x7F, 0xFF] {
            let row = tuple(&[vec![tag, first, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF]]);
            refused(32, &one_row(&scratch, "a:bytes", row), &["part-0"]);
        }
    }
}

#[test]
fn nesting() {
    let scratch = Scratch::new();
    let nested = |depth: usize| [b"\x6E\0\0\0\x01".repeat(depth), vec![1]].concat();
    succeeded(run_within(32, "cat", &[one_row(&scratch, "a:bytes", nested(90))]));
    refused(32, &one_row(&scratch, "a:bytes", nested(100_000)), &["limit of 100"]);
    let schema = format!("{}a:int{}", "a:record(".repeat(100_000), ")".repeat(100_000));
    refused(32, &one_row(&scratch, &schema, nested(1)), &["limit of 100"]);

    // In text, what is not a value stays text.
    let brackets = format!("{}{}", "(".repeat(100_000), ")".repeat(100_000));
    scratch.write("text/.pig_schema", r#"{"fields":[{"name":"a","type":110}]}"#);
    let output = succeeded(run_within(32, "cat --format pig", &[scratch.write("text/part-0", &brackets)]));
    assert!(output == format!("{brackets}\n").as_bytes());
}

#[test]
fn columns() {
    let scratch = Scratch::new();
    let names = (0..100_001).map(|at| format!("c{at}")).collect::<Vec<_>>();
    refused(64, &one_row(&scratch, &names.join(","), tuple(&[])), &["limit of 100000 columns"]);
    let output = run_within(64, "cat --input-header", &[scratch.write("t.tsv", names.join("\t"))]);
    assert_refused(&output, 1, &["t.tsv", "limit of 100000 columns"]);
}

/// Each field of a split record is named by its whole path, so one long name would be copied for all of them.
#[test]
fn a_long_name_above_many_fields() {
    let (scratch, name) = (Scratch::new(), "r".repeat(200_000));
    let fields = (0..20_000).map(|at| format!("c{at}")).collect::<Vec<_>>().join(",");
    let (schema, hint) = (format!("{name}:record({fields})"), format!("[{name}.c0]"));
    formats::write_table(&scratch.path("t"), &schema, &hint, None, &[("a", Vec::new())]);
    refused(128, &scratch.path("t"), &["limit"]);
}

/// Each group that holds some keys of a map has a copy of the map's type.
#[test]
fn a_wide_type_in_many_groups() {
    let scratch = Scratch::new();
    let list = |each: fn(usize) -> String, separator| (0..20_000).map(each).collect::<Vec<_>>().join(separator);
    let schema = format!("m:map(record({}))", list(|at| format!("c{at}"), ","));
    let hint = list(|at| format!("[m#{{k{at}}}]"), ";");
    formats::write_table(&scratch.path("t"), &schema, &hint, None, &[("a", Vec::new())]);
    refused(128, &scratch.path("t"), &["limit"]);
}

/// Each row is padded to the header's width, and a whole chunk of them was rendered at once.
#[test]
fn short_rows_under_a_wide_header() {
    let (scratch, name) = (Scratch::new(), "n".repeat(5000));
    let rows: Vec<_> = (0..20_000).map(|row| row.to_string()).collect();
    let text = format!("a,{name}\r\n\"{}\"", rows.join("\"\r\n\""));
    let wanted: Vec<_> = rows.iter().map(|row| format!("{{\"a\":\"{row}\",\"{name}\":null}}\n")).collect();
    let found = succeeded(run_within(64, "cat --input-header --format jsonl", &[scratch.write("t.csv", text)]));
    assert_same(&found, wanted.concat().as_bytes(), "t.csv");
}

#[test]
fn splits() {
    let scratch = Scratch::new();
    let text = scratch.write("t.tsv", "");
    std::fs::File::options().write(true).open(&text).unwrap().set_len(1 << 30).unwrap();
    let table = data("zebra/sorted-a/table");
    for (plan, source) in [
        ("--split-size 1", &text),
        ("--splits 99999999999", &text),
        ("--splits 1000001", &table),
        ("--merge --splits 18446744073709551615", &table),
    ] {
        assert_refused(&run_within(32, &format!("cat --split 0 {plan}"), &[source]), 2, &["limit of 1000000 splits"]);
    }
}

#[test]
fn a_meta_file_of_countless_parts() {
    let scratch = Scratch::new();
    let table = one_row(&scratch, "a:int", tuple(&[vec![1]]));
    let index = [vlong(3_000_000), b"\x01p\x01\0\0".repeat(3_000_000), vlong(0), vlong(3_000_000)].concat();
    scratch.write("t/CG0/.meta", formats::meta_file(index));
    refused(64, &table, &[".meta", "limit"]);
}

/// Names compress well, and every log keeps its own and its container's.
#[test]
fn yarn_names_that_would_fill_memory() {
    let (scratch, long) = (Scratch::new(), "x".repeat(60_000));
    let nodes = [(&long[..], yarn_log("a", b"").repeat(20_000)), ("c", yarn_log(&long, b"").repeat(700))];
    for container in nodes {
        let node = scratch.write("node_1", yarn_file("gz", vec![container]));
        assert_refused(&run_within(32, "cat", &[node]), 1, &["node_1", "limit"]);
    }
}

/// A column that a table lacks takes no stored bytes, but its name is written in every row.
#[test]
fn a_narrow_table_in_a_wide_union() {
    let (scratch, name) = (Scratch::new(), "n".repeat(5000));
    let part = TFile::new("gz", false, 1 << 20, &vec![(Vec::new(), tuple(&[vec![1]])); 20_000]);
    let tables = [scratch.path("narrow"), scratch.path("wide")];
    formats::write_table(&tables[0], "a", "", None, &[("a", vec![part])]);
    formats::write_table(&tables[1], &name, "", None, &[(&name, Vec::new())]);
    let wanted = format!("{{\"a\":null,\"{name}\":null}}\n").repeat(20_000);
    assert_same(&succeeded(run_within(64, "cat --format jsonl", &tables)), wanted.as_bytes(), "the union");
}
