//! What cannot be read is refused, with the file and the cause.

use std::fs;
use std::path::Path;

use crate::support::formats::TFile;
use crate::support::{Scratch, assert_refused, data, list, pack, run, saved_plan, succeeded};

#[track_caller]
fn refused(source: &Path, words: &[&str]) {
    assert_refused(&run("cat", &[source]), 1, words);
}

#[test]
fn a_table_that_was_never_closed() {
    refused(&data("zebra/never-closed/table"), &[".meta", "never closed"]);
}

#[test]
fn a_table_copied_without_its_dot_files() {
    let scratch = Scratch::new();
    let table = scratch.table("sorted-a");
    for file in [".btschema", "CG0/.meta", "CG0/.schema", "CG1/.meta", "CG1/.schema"] {
        fs::remove_file(table.join(file)).unwrap();
        refused(&table, &["sorted-a", "without its dot files"]);
    }
}

#[test]
fn a_column_group_by_itself() {
    refused(&data("zebra/sorted-a/table/CG1"), &["CG1", "one column group"]);
}

#[test]
fn a_lost_part_or_group() {
    for name in ["sorted-a", "many-parts"] {
        let scratch = Scratch::new();
        let group = scratch.table(name).join("CG0");
        let part = list(&group).into_iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap();
        fs::remove_file(&part).unwrap();
        refused(&scratch.path(name), &[part.to_str().unwrap(), "missing"]);
        fs::remove_dir_all(group).unwrap();
        refused(&scratch.path(name), &["CG0", "missing"]);
    }
}

#[test]
fn a_mix_of_kinds() {
    let scratch = Scratch::new();
    let text = scratch.write("mixed/a.tsv", "1\n");
    scratch.write("mixed/b", fs::read(data("tfile/gz-sorted.tfile")).unwrap());
    refused(&scratch.path("mixed"), &["a.tsv is text", "b is a TFile"]);
    assert_refused(&run("cat", &[data("zebra/lzo/table"), text]), 1, &["a Zebra table", "a.tsv is text"]);
}

#[test]
fn other_formats_and_codecs() {
    let hash: Vec<u8> = (0..32u8).map(|at| at.wrapping_mul(73) ^ 0xF8).collect();
    let ifile = [&hash[..], b"logs\xAC\xED\0\x05\0\0\0\x04", &hash].concat();
    let cases: [(&str, &[u8], &str); 14] = [
        ("part-0", b"PAR1\x15\x04\0\0\0\0PAR1", "Parquet"),
        ("part-1", b"ORC\x0a\x06\x82\xf4\x03\x03ORC\x17", "ORC"),
        ("part-2", b"Obj\x01\x04\x16avro.schema", "Avro"),
        ("part-3", b"SEQ\x06\x19org.apache.hadoop.io.Text", "SequenceFile"),
        ("a.snappy", b"\0\0\0\x02\0\0\0\x04", "snappy"),
        ("a.lz4", b"\x04\x22\x4d\x18", "lz4"),
        ("a.lzo", b"\x89LZO\0", "lzo"),
        ("a.xz", b"\xfd7zXZ\0", "xz"),
        ("a.csv", b"PK\x03\x04", "spreadsheet"),
        ("a", b"\x5d\0\0\x80\0\xff\xff\xff\xff\xff\xff\xff\xff\0\x18\x82", "lzma"),
        ("b.gz", &pack("gz", &pack("zst", b"1\n")), "compressed twice"),
        ("utf32.tsv", b"\xff\xfe\0\0a\0\0\0", "UTF-32"),
        ("node_8041", &ifile, "IFile"),
        ("a.tfile", &TFile::new("snappy", false, 9, &[(vec![1], vec![2])]).bytes(), "`snappy`"),
    ];
    let scratch = Scratch::new();
    for (name, bytes, cause) in cases {
        refused(&scratch.write(name, bytes), &[name, cause]);
    }
}

#[test]
fn text_that_only_starts_like_another_format_is_read() {
    let scratch = Scratch::new();
    for text in
        ["PAR1\tx\n", "ORCHID\t1\n", "SEQ\t1\n", "Obj\n", "BZh9\n", "x^2\n", "x\x01y\n", "HKD\t1\n", "070701\tx\n"]
    {
        assert_eq!(crate::support::text(&scratch.write("a.tsv", text), ""), text);
    }
}

#[test]
fn an_archive_is_never_rows() {
    let scratch = Scratch::new();
    scratch.write("items.csv", "a,b\n1,2\n");
    for format in ["gnu", "posix", "v7"] {
        let mut tar = std::process::Command::new("tar");
        tar.args(["-c", "--format", format, "items.csv"]).current_dir(scratch.path(""));
        let archive = succeeded(tar.output().unwrap());
        for (name, codec) in [("a.csv", ""), ("a.csv.tar.gz", "gz"), ("a.tgz", "gz"), ("a", "bz2")] {
            let file = [scratch.write(name, pack(codec, &archive))];
            assert_refused(&run("cat", &file), 1, &[name, "tar archive"]);
        }
        assert!(succeeded(run("cat --kind text", &[scratch.path("a.csv")])).starts_with(&archive));
    }
}

#[test]
fn a_manifest_is_never_rows() {
    let scratch = Scratch::new();
    let redshift =
        scratch.write("unload/a_manifest", "{\n  \"entries\": [\n    {\"url\":\"s3://b/s0000_part_00\"}\n  ]\n}\n");
    scratch.write("unload/s0000_part_00", "1\n");
    assert_eq!(succeeded(run("cat --row-id", &[scratch.path("unload")])), b"000001-000000000000000000\t1\n");
    refused(&redshift, &["a_manifest", "manifest, not rows"]);
    scratch.write("athena/q-manifest.csv", "s3://b/part-0.gz\n");
    refused(&scratch.path("athena"), &["q-manifest.csv", "manifest, not rows"]);
    assert_eq!(succeeded(run("cat", &[scratch.write("ship_manifest.csv", "box,2\n")])), b"box,2\n");
}

#[test]
fn a_source_whose_only_rows_are_skipped() {
    let scratch = Scratch::new();
    for name in ["_SUCCESS", "._SUCCESS.crc", "_committed_1", "_logs/history", ".hidden/.a.crc"] {
        scratch.write(&format!("out/{name}"), "x");
    }
    scratch.write("out/part-0.gz", pack("gz", b"name\n"));
    let out = [scratch.path("out")];
    assert_eq!(succeeded(run("cat --input-header", &out)), b"");
    scratch.write("out/_temporary/0/part-0", "1\n");
    assert_refused(&run("cat --input-header", &out), 1, &["_temporary/0/part-0", "skipped"]);
    assert_eq!(succeeded(run("cat", &out)), b"name\n");
}

#[test]
fn a_line_of_a_plan_whose_range_is_backwards() {
    let scratch = Scratch::new();
    for source in [data("tfile/none-sorted.tfile"), data("zebra/lzo/table"), scratch.write("t.tsv", "1\n2\n3\n")] {
        for (plan, range) in [("--split-size 64M", "bytes"), ("--split-rows 2", "exact")] {
            let mut line = saved_plan(&[&source], plan).swap_remove(0);
            let range = &mut line["pin"]["segments"][0][range];
            *range = serde_json::json!({"start": range["end"], "end": range["start"]});
            let arguments = format!("cat --tag-split --plan {}", scratch.write("plan", line.to_string()).display());
            assert_refused(&run(&arguments, &[&source]), 1, &["plan: line 1", "ends before it starts"]);
        }
    }
}
