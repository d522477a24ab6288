//! Text as Spark, Hive, Pig and databases write it.

use crate::support::{Scratch, assert_refused, cat_saved_plan, pack, run, saved_plan, succeeded, text};
use crate::text_faults::gives;

const NULLS: &str = "--format csv --null NULL";

#[test]
fn sparks_escape_is_found_where_nothing_else_explains_the_quotes() {
    let spark = "id,note\n1,\"a 5\\\" nail\n9,ghost\n\\\\\"\n2,\"6\\\"\"\n3,C:\\dir\\\n";
    gives("t.csv", spark, "--input-header --format tsv", "1\ta 5\" nail\\n9,ghost\\n\\\\\n2\t6\"\n3\tC:\\\\dir\\\\\n");
    gives("t.csv", "a;b\n\"C:\\\";\"\\\\host\"\n", "--input-header --format csv", "C:\\,\\\\host\n");
}

#[test]
fn the_escape_is_found_in_a_later_part() {
    let scratch = Scratch::new();
    scratch.write("t/part-0.csv", "1,\"a,\\\\\"\n");
    scratch.write("t/part-1.csv.gz", pack("gz", b"2,\"5\\\"\"\n"));
    let (table, wanted) = (scratch.path("t"), "1,\"a,\\\"\n2,\"5\"\"\"\n");
    assert_eq!(text(&table, "--no-input-header --format csv"), wanted);
    assert_eq!(cat_saved_plan(&[table], "--no-input-header", "--format csv"), wanted.as_bytes());
}

#[test]
fn a_database_dump() {
    let mysql = "1\tone\r\\\ntwo\t\\N\n2\tleft\\\tright\t\n3\tC:\\\\\t\\\\N\n";
    let wanted = "1,\"one\r\ntwo\",NULL\n2,left\tright,\"\"\n3,C:\\,\\N\n";
    gives("t.txt", mysql, &format!(r"--escape \ {NULLS}"), wanted);
    gives("t.txt", "1\ta\\\r\nb\r\n2\t\\n\\t\r\n", &format!(r"--escape \ {NULLS}"), "1,\"a\r\nb\"\n2,\"\n\t\"\n");
    gives("t.txt", "1\ta\\\n", r"--escape \", "1\ta\\\n\n");
    let cut = [Scratch::new()].map(|scratch| run(r"cat --escape \ --format csv", &[scratch.write("t", "1\ta\\")]));
    assert_refused(&cut[0], 1, &["line 1", "hides nothing"]);
}

#[test]
fn a_null_mark_leaves_an_empty_field_a_string() {
    gives("t.csv", "NA,,\"NA\"\n", &format!("--no-input-header --input-null NA {NULLS}"), "NULL,\"\",NA\n");
    gives("t.tsv", "\\N\t\n", &format!("--input-null= {NULLS}"), "\\N,NULL\n");
}

#[test]
fn hives_delimiter_and_null() {
    let hive = "1\x01a\tb\x01\\N\n2\x01\"c\x01\n";
    for options in ["", r"--delimiter \001", r"--delimiter \x01"] {
        gives("000000_0", hive, &format!("{options} {NULLS}"), "1,a\tb,NULL\n2,\"\"\"c\",\"\"\n");
    }
    let scratch = Scratch::new();
    assert_refused(&run("cat --format csv", &[scratch.write("both", "1\x01a\tb\n")]), 2, &["both", "--delimiter"]);
    scratch.write(".pig_schema", r#"{"fields":[{"name":"a","type":55},{"name":"b","type":55}]}"#);
    assert_eq!(text(&scratch.write("part-0", "1\x01\n"), NULLS), "1,NULL\n");
}

#[test]
fn pigs_header_has_the_delimiter() {
    let scratch = Scratch::new();
    scratch.write(".pig_schema", r#"{"fields":[{"name":"a","type":55},{"name":"b","type":10}]}"#);
    scratch.write(".pig_header", "a:b\n");
    assert_eq!(text(&scratch.write("part-0", "x,y:4\n"), "--format jsonl"), "{\"a\":\"x,y\",\"b\":4}\n");
    assert_eq!(text(&scratch.path("part-0"), "--header --tag-file"), "INPUT_FILE_NAME:a:b\npart-0:x,y:4\n");
}

#[test]
fn a_long_delimiter() {
    gives("t.dat", "1::a: b:::c\n", "--delimiter :: --format csv", "1,a: b,:c\n");
    gives("t.dat", "1::a\n", "--delimiter :: --tag-file --row-id", "000000-000000000000000000::t.dat::1::a\n");
}

#[test]
fn a_delimiter_is_transcoded_with_its_row() {
    for delimiter in [r"\xfe", "þ"] {
        gives("t", b"a\xFEb\n", &format!("--encoding latin1 --delimiter {delimiter} --tag-file"), "tþaþb\n");
        gives("t", b"a\xFEb\n", &format!("--encoding latin1 --delimiter {delimiter} --format csv"), "a,b\n");
    }
}

#[test]
fn a_tag_is_escaped_as_its_row_is() {
    gives("a\"b,.csv", "1,\"\\\"\"\n", "--no-input-header --tag-file", "\"a\\\"b,.csv\",1,\"\\\"\"\n");
    gives("a|b", "1|2\n", r"--delimiter | --escape \ --tag-file", "a\\|b|1|2\n");
}

#[test]
fn fields_past_the_header() {
    gives("t.csv", "a,b\n1,2,,\"\"\n", "--input-header --format jsonl", "{\"a\":\"1\",\"b\":\"2\"}\n");
    gives("t.csv", "a,b\n1,2,,3\n", &format!("--input-header --ragged {NULLS}"), "1,2,NULL,3\n");
}

#[test]
fn a_table_has_one_dialect() {
    for (name, stored) in [("b.csv", "3;4\n"), ("b.csv", "3,5;4,5\n"), ("b.tsv", "3\t4\n")] {
        let scratch = Scratch::new();
        let files = [scratch.write("a.csv", "1,2\n"), scratch.write(name, stored)];
        assert_refused(&run("cat --no-input-header --format tsv --split 1", &files), 1, &[name, "first file"]);
        assert_eq!(succeeded(run("cat", &files)), format!("1,2\n{stored}").as_bytes());
    }
    // By itself, the second would seem to have two columns.
    let scratch = Scratch::new();
    scratch.write("t/part-0.csv", "one\ntwo\n");
    scratch.write("t/part-1.csv", "a;b\n");
    assert_eq!(text(&scratch.path("t"), "--no-input-header --format tsv"), "one\ntwo\na;b\n");
}

#[test]
fn a_saved_plan_has_the_header_and_the_checks_of_cat() {
    let scratch = Scratch::new();
    scratch.write("t/a.csv", "");
    scratch.write("t/b.csv", "id,pay\n1,100\n");
    let (table, last) = ([scratch.path("t")], scratch.write("t/c.csv", "id,pay\n2,200\n"));
    for options in ["--header", "--header --format tsv", "--header --no-input-header", "--input-header --format jsonl"]
    {
        assert_eq!(cat_saved_plan(&table, "", options), succeeded(run(&format!("cat {options}"), &table)), "{options}");
    }
    std::fs::write(last, "pay,id\n200,2\n").unwrap();
    let line = scratch.write("plan", saved_plan(&table, "")[2].to_string());
    assert_refused(
        &run(&format!("cat --header --plan {}", line.display()), &table),
        1,
        &["c.csv has the header pay,id", "b.csv"],
    );
}
