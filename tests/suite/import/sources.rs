//! Each kind of source, and the sizes of what is written.

use super::*;
use crate::support::{assert_refused, assert_same, data, pack, run_within, saved_plan};

#[test]
fn a_header_is_matched_by_name_or_renamed_by_position() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "a;b\n1;\"x;y\"\n\"\";\"\"\n");
    let rows = |options: &[&str]| imported(&scratch, "", &[&["--input-header", "in.csv"], options].concat()).1;
    assert_eq!(rows(&["--schema=b:string,a:int"]), "{\"b\":\"x;y\",\"a\":1}\n{\"b\":\"\",\"a\":null}\n");
    assert_eq!(rows(&["--schema=n:int,b:string"]), "{\"n\":1,\"b\":\"x;y\"}\n{\"n\":null,\"b\":\"\"}\n");
    let twice = rows(&["--columns=a,$0", "--schema=n:int,s:string"]);
    assert_eq!(twice, "{\"n\":1,\"s\":\"1\"}\n{\"n\":null,\"s\":\"\"}\n");
}

#[test]
fn a_pig_directory_brings_its_schema() {
    let scratch = Scratch::new();
    let fields = r#"[{"name":"t::n","type":10},{"type":70},{"name":"m","type":100},{"name":"u","type":110}]"#;
    scratch.write("in/.pig_schema", format!(r#"{{"fields":{fields}}}"#));
    scratch.write("in/part-m-00000.gz", pack("gz", b"1\t1.50\t[k#v]\t(a,b)\n"));
    let (schema, rows) = imported(&scratch, "", &["in"]);
    assert_eq!(schema, "t::n:int,c1:string,m:map(bytes),u:string");
    assert_eq!(rows, "{\"t::n\":1,\"c1\":\"1.50\",\"m\":{\"k\":\"dg==\"},\"u\":\"(a,b)\"}\n");
}

#[test]
fn standard_input_in_each_format() {
    let scratch = Scratch::new();
    for (format, header, content) in [
        ("csv", &["--input-header"][..], "s,n\né,1\n"),
        ("tsv", &[], "1\té"),
        ("jsonl", &[], "\u{feff}{\"s\":\"\\u00e9\", \"n\":1}\r\n\r\n"),
    ] {
        scratch.write("in", content);
        let arguments = [header, &["--schema=n:int,s:string", "--input-format", format, "-"]].concat();
        assert_eq!(imported(&scratch, "exec <in", &arguments).1, "{\"n\":1,\"s\":\"é\"}\n", "{format}");
    }
    scratch.write("in", lines(10_000).concat() + "x\n");
    let output = command(&scratch, "exec <in", &[LINES[0], LINES[1], "--input-format=tsv", "-", "t"]).output();
    assert_refused(&output.unwrap(), 1, &["standard input: line 10001: column `k`"]);
}

#[test]
fn json_keys_can_be_chosen_and_untyped_maps_keep_their_text() {
    let scratch = Scratch::new();
    let map = r#"{"a":[1,"x",null,{"b":true}],"d":0.1,"e":12345678901234567890.50,"l":1099511627776}"#;
    scratch.write("in.ndjson.zst", pack("zst", format!(r#"{{"other":[{{}}],"my map":{map},"b":"hi"}}"#).as_bytes()));
    let arguments = ["--columns=b,my map", "--schema=b,m:map", "--bytes=text", "in.ndjson.zst"];
    assert_eq!(imported(&scratch, "", &arguments).1, format!("{{\"b\":\"aGk=\",\"m\":{map}}}\n"));
}

#[test]
fn a_view_of_tables_is_imported_as_it_reads() {
    let scratch = Scratch::new();
    let [a, b] = ["a", "b"].map(|name| data(&format!("zebra/sorted-{name}/table")).display().to_string());
    for (sources, options) in [(vec![&*a], "--rows=7..300 --columns=a,k"), (vec![&*a, &*b], "--merge --keys=0..")] {
        let wanted = crate::support::splits(&sources, &format!("--format jsonl {options}")).concat();
        let (_, rows) = imported(&scratch, "", &[sources, options.split(' ').collect()].concat());
        assert!(!wanted.is_empty());
        assert_same(rows.as_bytes(), &wanted, options);
    }
}

#[test]
fn a_number_changes_type_only_if_it_stays_the_same() {
    let scratch = Scratch::new();
    scratch.write("in.tsv", "16777217\t-3.0\n");
    succeeded(command(&scratch, "", &["--schema=a:long,b:double", "in.tsv", "old"]).output().unwrap());
    assert_eq!(imported(&scratch, "", &["--schema=a:double,b:int", "old"]).1, "{\"a\":1.6777217E7,\"b\":-3}\n");
    let output = import(&scratch, &["--schema=a:float,b:float", "old"]);
    assert_refused(&output, 1, &["row 0", "column `a`: the long 16777217 does not fit the type float"]);
}

#[test]
fn a_sort_of_more_than_memory_is_stable() {
    let (scratch, mut lines) = (Scratch::new(), lines(500_000));
    let paths = [scratch.write("in.tsv", lines.concat()), scratch.path("t")];
    // The rows alone take 65 MiB.
    succeeded(run_within(48, &format!("import {} --sort-by k", LINES.join(" ")), &paths));
    lines.sort_by_cached_key(|line| line.split('\t').next().unwrap().parse::<i32>().unwrap());
    assert_same(text(&paths[1], "").as_bytes(), lines.concat().as_bytes(), "sorted");
}

#[test]
fn stored_blocks_have_about_their_size_and_the_same_bytes_on_one_core() {
    let scratch = Scratch::new();
    scratch.write("in.tsv", lines(60_000).concat());
    let arguments = [LINES[0], LINES[1], "--storage=[k,n];[s]", "--stored-block-size=100K", "in.tsv"];
    succeeded(import(&scratch, &arguments));
    let one_core = r#"taskset -cp "$(taskset -cp $$ | grep -o '[0-9]*$')" $$ || exit"#;
    succeeded(command(&scratch, one_core, &arguments).arg("again").output().unwrap());
    succeeded(Command::new("diff").arg("-r").args([scratch.path("t"), scratch.path("again")]).output().unwrap());
    for group in ["CG0", "CG1"] {
        // A split of 1K has rows only if a block starts in it.
        let plan = saved_plan(&[scratch.path("t")], &format!("--resolve --split-size 1K --cut-group {group}"));
        let starts: Vec<_> = (0..plan.len()).filter(|at| plan[*at]["rows"] != 0).collect();
        assert!(
            starts.len() > 2 && starts.windows(2).all(|pair| (90..=110).contains(&(pair[1] - pair[0]))),
            "{starts:?}"
        );
    }
}

#[test]
fn an_untyped_map_keeps_every_digit() {
    let scratch = Scratch::new();
    let row = "{\"m\":{\"a\":9007199254740993.0,\"b\":0.10000000000000001,\"c\":1e-400,\"d\":0.30000000000000004}}\n";
    scratch.write("in.jsonl", row);
    assert_eq!(imported(&scratch, "", &["--schema=m:map", "in.jsonl"]).1, row);
}

#[test]
fn an_empty_table_has_a_part_in_each_group_and_a_hint_in_ascii() {
    let scratch = Scratch::new();
    scratch.write("in.tsv", "");
    succeeded(import(&scratch, &["--schema=a,b", "--storage", "[a] -- it’s", "in.tsv"]));
    assert!(["CG0", "CG1"].iter().all(|group| scratch.path(&format!("t/{group}/part-00000")).exists()));
    assert_eq!(info(&scratch.path("t"))["storage"], "[a] -- it?s");
    succeeded(crate::support::run("verify", &[scratch.path("t")]));
}

#[test]
fn a_dump_on_standard_input() {
    let scratch = Scratch::new();
    scratch.write("dump", "1\ta\\\nb\n\\N\t\n");
    let arguments = ["--schema=n:int,s:string", r"--escape=\", "--input-format=tsv", "-"];
    assert_eq!(imported(&scratch, "exec <dump", &arguments).1, "{\"n\":1,\"s\":\"a\\nb\"}\n{\"n\":null,\"s\":\"\"}\n");
}
