//! `--schema`: names and types for the stored columns of any source.

use crate::support::{Scratch, assert_refused, cat_saved_plan, run, succeeded, text};

#[test]
fn it_names_and_types_text() {
    let scratch = Scratch::new();
    let t = scratch.write("t", "007\t(1.5,x)\n\n8\n");
    let schema = "--schema n:int,r:record(f:double,s:string)";
    let wanted = "{\"n\":7,\"r\":{\"f\":1.5,\"s\":\"x\"}}\n{\"n\":null,\"r\":null}\n{\"n\":8,\"r\":null}\n";
    assert_eq!(text(&t, &format!("{schema} --format jsonl")), wanted);
    assert_eq!(cat_saved_plan(&[&t], &format!("{schema} --split-size 3"), "--format jsonl"), wanted.as_bytes());
    assert_eq!(text(&t, &format!("{schema} --columns r.s,n,r.f --header")), "r.s\tn\tr.f\nx\t7\t1.5\n\t\t\n\t8\t\n");
    assert_eq!(text(&t, &format!("{schema} --format raw --header")), "n\tr\n007\t(1.5,x)\n\n8\n");
}

#[test]
fn it_is_matched_to_a_header_by_name_or_else_by_position() {
    let scratch = Scratch::new();
    let t = scratch.write("t.csv", "a,b\r\n01,02\r\n");
    assert_eq!(text(&t, "--input-header --header --schema b:int,a:string"), "b,a\n2,01\n");
    assert_eq!(text(&t, "--input-header --header --schema x:int,y:string"), "x,y\n1,02\n");
    assert_eq!(text(&t, "--input-header --header --schema b:int,a:int --format raw"), "a,b\n01,02\r\n");
    assert_refused(&run("cat --input-header --schema b:int,c:int", &[&t]), 2, &["t.csv", "has it elsewhere"]);
    assert_refused(&run("cat --input-header --schema a:int", &[&t]), 2, &["t.csv", "the source has 2"]);
    assert_refused(&run("cat --schema A:string,b:string", &[&t]), 2, &["t.csv", "--input-header"]);
}

#[test]
fn what_does_not_fit_is_an_error_that_verify_finds_too() {
    let scratch = Scratch::new();
    let t = scratch.write("t", "1\ta\n2.5\tb\n");
    assert_refused(
        &run("cat --schema n:int,s:string", &[&t]),
        1,
        &["t: line 2: column `n`: `2.5` does not fit the type int"],
    );
    assert_eq!(text(&t, "--schema n:int,s:string --columns s"), "a\nb\n");
    let report = run("verify --schema n:int,s:string", &[&t]);
    assert!(!report.status.success() && String::from_utf8(report.stdout).unwrap().contains("line 2: column `n`"));
    succeeded(run("verify --schema n:double,s:string", &[&t]));
    assert_refused(&run("cat --schema n:double", &[&t]), 1, &["t: line 1", "2 fields, but the schema names 1"]);
    assert_eq!(text(&t, "--schema n:double --ragged"), "1.0\ta\n2.5\tb\n");
    assert_refused(&run("cat --schema a:int,b:int", &[scratch.write("u", "1,2\n3,4\n")]), 1, &["--delimiter"]);
}

#[test]
fn it_converts_the_values_of_a_table() {
    let scratch = Scratch::new();
    let t = scratch.path("t");
    succeeded(run("import --schema n:int,m:bytes", &[scratch.write("in", "3\t[a#1,b#2]\n"), t.clone()]));
    assert_eq!(text(&t, "--schema n:double,m:map(int) --columns m#{b},source_table,n"), "{\"b\":2}\t0\t3.0\n");
    assert_refused(&run("cat --schema n:bool,m:bytes", &[&t]), 1, &["row 0", "column `n`: the int 3 does not fit"]);
}
