//! What Zebra cannot read, and what would change a value, is refused with the reason.

use super::*;
use crate::support::assert_refused;

#[track_caller]
fn refused(name: &str, content: impl AsRef<[u8]>, options: &[&str], status: i32, words: &str) {
    let scratch = Scratch::new();
    scratch.write(name, content);
    assert_refused(&import(&scratch, &[options, &[name]].concat()), status, &[words]);
    assert_nothing_is_left(&scratch);
}

#[test]
fn names_that_zebra_cannot_read() {
    for (schema, words) in [
        ("a.b:int", "`a.b`: a name is an ASCII letter"),
        ("m:map(record(DateTime:long))", "`DateTime`: it is a keyword"),
        ("c:collection(boolean:record(x))", "`boolean`: it is a keyword"),
        ("Source_Table:int", "reserved"),
    ] {
        refused("in.tsv", "", &["--schema", schema], 2, words);
    }
    let advice = "--schema 'First_name:string,long_:string,c2x:string,a:string,a_4:string'";
    refused("in.csv", "First name,long,2x,a,a\n1,2,3,4,5\n", &["--input-header"], 2, advice);
}

#[test]
fn layouts_that_zebra_rejects_or_loses() {
    for (option, words) in [
        ("--storage=as Rest; [a]", "must come last"),
        ("--storage=[r];[r.a]", "both whole and by field"),
        ("--storage=[r.s.x];[r]", "both whole and by field"),
        ("--storage=[r.a];[r.s.x]", "put the deeper item first"),
        ("--storage=[r.m#{k}];[r.m]", "put it first"),
        ("--storage=[a] compress by GZ", "lower case"),
        ("--storage=[desc]", "`desc` is a keyword"),
        ("--storage=[r.m#{uid}]", "`uid` is a keyword"),
        ("--sort-by=r", "simple types"),
        ("--sort-by=r.a", "top-level"),
        ("--sort-by=a,a", "twice"),
        ("--sort-by=dsc", "did you mean `desc`"),
    ] {
        refused("in.tsv", "", &["--schema=a,desc,r:record(a,s:record(x),m:map)", option], 2, words);
    }
}

#[test]
fn rows_that_zebra_cannot_store() {
    let schema = "--schema=s:string,r:record(x:int),m:map(int)";
    refused("in.tsv", "a\t\t[]\n", &[schema, "--storage=[r.x]"], 1, "line 1: column `r.x`: a record or map that");
    refused("in.tsv", "a\t(1)\t\n", &[schema, "--storage=[m#{k}]"], 1, "line 1: column `m`: a record or map that");
    let keys = format!("{}\n{}\n", "k".repeat(65_536), "k".repeat(65_537));
    refused("in.tsv", keys, &["--sort-by=c0"], 1, "line 2: its sort key has 65537 bytes");
}

#[test]
fn text_that_does_not_fit() {
    let cases: [(&str, &[u8], &str); 8] = [
        ("int", b"\"1\"", "give --quote"),
        ("int", b"  ", "`  ` does not fit the type int"),
        ("int", b"2147483648", "column `v`: `2147483648` does not fit the type int"),
        ("float", b"1e39", "`1e39` does not fit the type float"),
        ("string", b"caf\xe9", "is not UTF-8"),
        ("map(int)", b"[a#1,b#x]", "key `b`: `x` does not fit"),
        ("collection(record(n:int))", b"{(1),(1.5)}", "field `n`: `1.5` does not fit"),
        ("int", b"1\t2", "line 1: it has 2 fields, but the schema has 1"),
    ];
    for (ty, line, words) in cases {
        refused("in.tsv", line, &["--schema", &format!("v:{ty}")], 1, words);
    }
}

#[test]
fn json_that_does_not_fit() {
    let deep = format!(r#"{{"m":{{"k":{}{}}}}}"#, "[".repeat(5000), "]".repeat(5000));
    for (line, words) in [
        (r#"{"n":"1"}"#, "line 3: column `n`: `\"1\"` does not fit the type int"),
        (r#"{"r":{"s":5}}"#, "line 3: column `r.s`: invalid type: integer `5`, expected a string"),
        (r#"{"r":["a","b"]}"#, "a record has 2 fields, but its type has 1"),
        (r#"{"b":"?"}"#, "column `b`: `?` is not base64"),
        (r#"{"x":1}"#, "the key `x` is not in the schema"),
        (r#"{"n":1,"n":2}"#, "the key `n` is there twice"),
        (r#"{"n":1}{"n":2}"#, "line 3: invalid JSON at byte 8: trailing characters"),
        (r#"{"n":1"#, "invalid JSON"),
        ("[1]", "expected one JSON object a line"),
        (&deep, "limit of 100 levels"),
    ] {
        refused("in.jsonl", format!("{{}}\n\n{line}\n"), &["--schema=n:int,r:record(s:string),b,m:map"], 1, words);
    }
}

#[test]
fn a_schema_never_shifts_columns() {
    for (schema, words) in [("b,c", "has `b` where the source has `a`"), ("B,A", "elsewhere"), ("a", "give --columns")]
    {
        refused("in.csv", "a,b\n1,2\n", &["--input-header", "--schema", schema], 2, words);
    }
    refused("in.csv", "a,b\n1,2\n", &["--schema=a,b"], 2, "--input-header or --no-input-header");
}

#[test]
fn options_that_do_not_apply_are_named() {
    for option in ["--format=csv", "--splits=2", "--null=x", "--bytes=text", "--merge"] {
        refused("in.tsv", "x\n", &[option], 2, option.split('=').next().unwrap());
    }
    refused("in.jsonl", "{}\n", &[], 2, "needs --schema");
    let scratch = Scratch::new();
    assert_refused(&import(&scratch, &["-"]), 2, &["--input-format"]);
    scratch.write("in/a.tsv", "x\n");
    assert_refused(&command(&scratch, "", &["in", "in/t"]).output().unwrap(), 2, &["inside the source"]);
    scratch.write("in/b.jsonl", "{}\n");
    assert_refused(&import(&scratch, &["in"]), 2, &["some files are JSON Lines"]);
}

#[test]
fn groups_that_zebra_cannot_open_or_split() {
    refused("in.tsv", "1\n", &["--storage", "[c0] as x::y"], 2, "`x::y`");
    refused("in.tsv", "1\n", &["--storage", "[c0] as tttx"], 2, "`tttx`");
}

#[test]
fn a_number_that_would_become_zero_or_another_integer() {
    refused("in.tsv", "1e-400\n", &["--schema", "a:double"], 1, "`1e-400` does not fit");
    refused("in.jsonl", "{\"a\":1e-46}\n", &["--schema", "a:float"], 1, "`1e-46` does not fit");
    refused("in.tsv", "16777217\n", &["--schema", "a:float"], 1, "`16777217` does not fit");
}

#[test]
fn rows_of_one_field_under_a_wider_schema() {
    refused("in.txt", "1 2\n", &["--schema", "a,b"], 1, "--delimiter");
}
