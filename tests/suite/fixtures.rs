//! Files that Zebra and Hadoop wrote give what their own readers gave.

use std::fs;

use serde_json::{Value, json};

use crate::support::{assert_same, data, json_lines, list, open, run, splits, succeeded};

#[test]
fn every_table_gives_the_rows_that_zebra_read() {
    let cases: Vec<_> = list(data("zebra")).into_iter().filter(|case| !case.ends_with("never-closed")).collect();
    assert!(cases.len() > 20);
    for case in cases {
        let (table, wanted) = ([case.join("table")], fs::read(case.join("rows.jsonl")).unwrap());
        let name = case.display().to_string();
        assert_same(&succeeded(run("cat --format jsonl", &table)), &wanted, &name);
        for plan in ["--split-size 700", "--splits 7", "--split-rows 33"] {
            assert_same(
                &splits(&table, &format!("--format jsonl {plan}")).concat(),
                &wanted,
                &format!("{name} {plan}"),
            );
        }
        succeeded(run("verify", &table));
    }
}

#[test]
fn every_tfile_gives_the_records_and_record_numbers_that_hadoop_read() {
    for name in ["gz-chunked", "gz-sorted", "lengths", "none-sorted"] {
        let file = [data(&format!("tfile/{name}.tfile"))];
        let lines = json_lines(&fs::read(file[0].with_extension("jsonl")).unwrap());
        let of_type = |wanted: &'static str| lines.iter().filter(move |line| line["type"] == wanted);
        let records: Vec<Value> = of_type("record").map(|it| json!({"key": it["key"], "value": it["value"]})).collect();
        assert_eq!(json_lines(&splits(&file, "--format jsonl --splits 3").concat()), records, "{name}");

        // With splits of one byte, the rows before split N are those of the blocks that start before byte N.
        let view = open(&file, "--split-size 1").unwrap();
        let counts: Vec<u64> = (0..view.split_count()).map(|split| view.row_count(split).unwrap().unwrap()).collect();
        assert!(of_type("near").count() > 3);
        for near in of_type("near") {
            let before: u64 = counts.iter().take(near["offset"].as_u64().unwrap() as usize).sum();
            assert_eq!(near["record"], before, "{name}: {near}");
        }
    }
}
