//! `NAME=VALUE` folders as columns.

use std::path::{Path, PathBuf};

use crate::support::{Scratch, assert_refused, cat_saved_plan, open, run, succeeded, text};

fn table(scratch: &Scratch, files: &[(&str, &str)]) -> PathBuf {
    for (path, contents) in files {
        scratch.write(&format!("x=0/t/{path}"), contents);
    }
    scratch.path("x=0/t")
}

fn refusal(source: &Path, options: &str) -> String {
    open(&[source], options).err().unwrap().to_string()
}

fn pig_schema(fields: &[(&str, u8)]) -> String {
    let fields: Vec<_> = fields.iter().map(|(name, ty)| serde_json::json!({"name": name, "type": ty})).collect();
    serde_json::json!({"fields": fields}).to_string()
}

#[test]
fn they_follow_a_rows_own_fields_in_every_format_but_raw() {
    let scratch = Scratch::new();
    let files = [
        ("_k=a%2Fb%09%C3%A9/m=1/part-0", "1\tx\n2\ty\tmore\n"),
        ("_k=__HIVE_DEFAULT_PARTITION__/m=/part-0", "3\tz\n"),
        ("_temporary/m=9/part-0", "9\tno\n"),
        ("part-0", "4\tw\n"),
    ];
    let t = table(&scratch, &files);
    assert_eq!(text(&t, ""), "3\tz\n1\tx\n2\ty\tmore\n4\tw\n");
    assert_eq!(text(&t, "--format csv"), "3,z,,\"\"\n1,x,a/b\té,1\n2,y,more,a/b\té,1\n4,w,,\n");
    assert_eq!(
        text(&t, "--format jsonl --rows 1..3"),
        concat!(
            r#"{"$0":"1","$1":"x","_k":"a/b\té","m":"1"}"#,
            "\n",
            r#"{"$0":"2","$1":"y","$2":"more","_k":"a/b\té","m":"1"}"#,
            "\n"
        )
    );
    assert_eq!(text(&t, "--format csv --no-partitions"), "3,z\n1,x\n2,y,more\n4,w\n");
    assert_eq!(text(&t, "--columns m,$2,m,$0 --null -"), "\t-\t\t3\n1\t-\t1\t1\n1\tmore\t1\t2\n-\t-\t-\t4\n");
    assert_eq!(text(&t, "--columns $1,m --null -"), "z\t\nx\t1\ny\t1\nw\t-\n");
    assert_eq!(text(&t, "--columns m --null -"), "\n1\n1\n-\n");
    assert_eq!(text(&t.join("_k=a%2Fb%09%C3%A9/m=1/part-0"), "--format csv"), "1,x\n2,y,more\n");
}

#[test]
fn a_stored_column_appears_once() {
    let scratch = Scratch::new();
    let t = table(&scratch, &[("d=01/c=x/p.csv", "n,d\n7,1\n")]);
    assert_eq!(text(&t, "--header --format csv"), "n,d,c\n7,1,x\n");
    assert_eq!(text(&t, "--input-header --schema n:int,day:int --header"), "n,day,c\n7,1,x\n");
}

#[test]
fn they_keep_their_place_under_a_header_and_their_value_under_a_schema() {
    let scratch = Scratch::new();
    let t = table(&scratch, &[("day=mon/p", "a\t1\nb\t2\textra\n")]);
    assert_eq!(text(&t, "--ragged --schema k:string,n:int --header"), "k\tn\tday\na\t1\tmon\nb\t2\tmon\textra\n");
    let wanted = concat!(r#"{"k":"b","n":2,"day":"mon","$2":"extra"}"#, "\n");
    assert_eq!(text(&t, "--ragged --schema k:string,n:int --format jsonl --rows 1.."), wanted);
    assert!(refusal(&t, "--schema k:string,n:int,day:string").contains("`day` is a partition"));
}

#[test]
fn schemas_of_partitions_are_matched_by_name() {
    let scratch = Scratch::new();
    let (old, new) = (pig_schema(&[("id", 10), ("name", 55)]), pig_schema(&[("name", 55), ("age", 10), ("id", 10)]));
    let t = table(
        &scratch,
        &[("d=1/.pig_schema", &old), ("d=1/p", "1\tann\n"), ("d=2/.pig_schema", &new), ("d=2/h=3/p", "bo\t40\t2\n")],
    );
    let wanted = "id,name,age,d,h\n1,ann,,1,\n2,bo,40,2,3\n";
    assert_eq!(text(&t, "--format csv --header --splits 1"), wanted);
    assert_eq!(cat_saved_plan(&[&t], "", "--format csv --header"), wanted.as_bytes());
    assert_eq!(text(&t, "--columns age,$0 --no-partitions"), "\t1\n40\t2\n");
    assert!(refusal(&t, "--header").contains("no one --header fits"));

    table(&scratch, &[("d=1/p", "1\tann\textra\n")]);
    assert_refused(&run("cat --format csv", &[&t]), 1, &["d=1/p: line 1", "3 fields"]);
    table(&scratch, &[("d=3/p", "3\tcy\n")]);
    assert!(refusal(&t, "").contains("d=3/p: it has no .pig_schema"));
    table(&scratch, &[("d=3/.pig_schema", &pig_schema(&[("id", 55)]))]);
    assert!(refusal(&t, "").contains("d=3/.pig_schema has id:string, but"));
}

#[test]
fn zebra_tables_can_be_partitions() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("t")).unwrap();
    for (folder, schema, rows) in [("t/d=2", "b:string,a:int", "y\t2\n"), ("t/d=10", "a:int", "1\n")] {
        succeeded(run(&format!("import --schema {schema}"), &[scratch.write("in", rows), scratch.path(folder)]));
    }
    let t = scratch.path("t");
    assert_eq!(text(&t, "--format csv --header --splits 1"), "a,b,d\n1,,10\n2,y,2\n");
    assert_eq!(text(&t, "--columns d,source_table --kind zebra"), "10\t0\n2\t1\n");
    assert_eq!(text(&t, "--columns d"), "10\n2\n");
    succeeded(run("import --schema d:string", &[scratch.write("in", "4\n"), scratch.path("t/d=4")]));
    assert!(refusal(&t, "").contains("only some partitions store the column `d`"));
    scratch.write("t/d=3/stray.txt", "3\n");
    assert!(refusal(&t, "").contains("must all be of one kind"));
}

#[test]
fn an_import_stores_them() {
    let scratch = Scratch::new();
    let (t, json) =
        (table(&scratch, &[("m=07/p", "1\tx\n")]), scratch.write("j/m=07/p.jsonl", "{\"b\":\"x\",\"a\":1}\n"));
    let cases = [
        ("", "c0:string,c1:string,m:string", "1\tx\t07\n"),
        ("--schema a:int,b:string", "a:int,b:string,m:string", "1\tx\t07\n"),
        ("--schema m:int,a:int,b:string --tag-file", "INPUT_FILE_NAME:string,m:int,a:int,b:string", "\t7\t1\tx\n"),
        ("--schema a:int,b:string --no-partitions", "a:int,b:string", "1\tx\n"),
    ];
    for (number, (options, schema, row)) in cases.into_iter().enumerate() {
        for source in [&*t, json.ancestors().nth(2).unwrap()].into_iter().take(1 + number) {
            let made = tempfile::tempdir().unwrap();
            succeeded(run(&format!("import {options}"), &[source, &made.path().join("t")]));
            let view = open(&[made.path().join("t")], "").unwrap();
            assert_eq!(view.columns().map(ToString::to_string).collect::<Vec<_>>().join(","), schema);
            assert!(text(&made.path().join("t"), "").ends_with(row), "{options}");
        }
    }
}
