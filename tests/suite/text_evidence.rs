//! Evidence that a table is misread stops whoever looks at its rows, and whoever cuts it there. Nobody else.

use crate::support::{Scratch, assert_refused, open, pack, read_split, run, splits, succeeded, text};

/// A file with one misread row, below rows that are sound.
struct Case {
    name: &'static str,
    sound: &'static str,
    misread: &'static str,
    reading: &'static str,
    /// What the message must name.
    option: &'static str,
    /// An option that lets the rows pass.
    silencer: &'static str,
    /// Whether the first line end in the misread row is no end of a row.
    has_false_end: bool,
}

const fn case(name: &'static str, sound: &'static str, misread: &'static str, options: [&'static str; 3]) -> Case {
    let [reading, option, silencer] = options;
    let has_false_end = !matches!(option.as_bytes(), b"--ragged" | b"--input-null" | b"--escape none");
    Case { name, sound, misread, reading, option, silencer, has_false_end }
}

const CASES: [Case; 9] = [
    case("t", "1\ta\n", "2\t\"b\nc\"\n", ["", "--quote '\"'", "--quote none"]),
    case("t", "1\ta\n", "\"b\n\"\"c\"\t2\n", ["--input-header", "--quote '\"'", "--quote none"]),
    case("t.csv.old", "1\n", "2;\"b\nc\";3\n", ["", "--delimiter ';'", "--quote none"]),
    case("t", "1\ta\n", "2\tb\\\nc\n", ["", r"--escape '\'", "--escape none"]),
    case("t", "1\ta\n", "2\t\\N\n", ["", "--input-null", "--input-null="]),
    case("t.csv", "1,a\n", "2,\"b\\\"\nc\"\n", ["--no-input-header", r"--escape '\'", "--escape none"]),
    case("t.csv", "1,a\n", "2,\"b\" \n", ["--no-input-header", "--escape none", "--escape none"]),
    case("t.csv", "1,a\n", "2,b,c\n", ["--input-header", "--ragged", "--ragged"]),
    case("t.tsv", "1\ta\n", "2\0\t\0b\0\n\0", ["", "--encoding utf-16le", "--encoding none"]),
];

/// Past every sample, and such that the misread row starts at the last bytes of a chunk.
const SOUND_BYTES: usize = (512 << 10) - 8;

fn stored(case: &Case) -> (String, usize) {
    let rows = SOUND_BYTES / case.sound.len();
    (case.sound.repeat(rows) + case.misread + &case.sound.repeat(3), rows + 1)
}

#[test]
fn every_row_is_checked() {
    for (number, case) in CASES.iter().enumerate() {
        let (scratch, (text, line)) = (Scratch::new(), stored(case));
        let file = [scratch.write(case.name, pack(["", "gz", "bz2"][number % 3], text.as_bytes()))];
        let place = format!("{}: line {line}: ", case.name);
        for command in ["cat --format jsonl", "cat --columns $0 --splits 3", "cat --tag-file", "verify"] {
            let output = run(&format!("{command} {}", case.reading), &file);
            let said = String::from_utf8_lossy(if command == "verify" { &output.stdout } else { &output.stderr });
            assert!(output.status.code() == Some(1) && said.contains(&place), "{number} {command}: {said}");
            assert!(said.contains(case.option), "{number} {command}: {said}");
        }
        succeeded(run(&format!("cat --format jsonl {} {}", case.reading, case.silencer), &file));
    }
}

#[test]
fn raw_text_objects_only_to_a_cut_in_doubt() {
    for (number, case) in CASES.iter().enumerate() {
        let (scratch, (text, line)) = (Scratch::new(), stored(case));
        let file = [scratch.write(case.name, text.repeat(2))];
        let inside = format!("{} --split-size {}", case.reading, SOUND_BYTES + 1);
        let view = open(&file, &inside).unwrap();
        for outcome in [read_split(&view, 1), read_split(&view, 0)] {
            let said = outcome.err().map(|error| error.to_string()).unwrap_or_default();
            assert_eq!(said.contains(&format!("line {line}: ")), case.has_false_end, "{number}: {said}");
        }
        let by_rows = open(&file, &format!("{} --split-rows 1000", case.reading));
        assert_eq!(by_rows.is_err(), case.has_false_end, "{number}");
        let elsewhere = splits(&file, &format!("{} --split-size {}", case.reading, SOUND_BYTES * 2 / 3)).concat();
        for plan in [inside, format!("{} --split-rows 7", case.reading)] {
            assert!(succeeded(run(&format!("cat {plan}"), &file)) == elsewhere, "{number} {plan}");
        }
        assert!(text.repeat(2).as_bytes().ends_with(&elsewhere) && elsewhere.len() + 4 >= 2 * text.len());
    }
}

#[test]
fn first_rows_with_false_ends_put_every_cut_in_doubt() {
    let (scratch, rows) = (Scratch::new(), format!("1,\"a\nb\"\n{}", "2,c\n".repeat(50_000)));
    for codec in ["", "bz2"] {
        let file = [scratch.write("export.csv.1", pack(codec, rows.repeat(3).as_bytes()))];
        let view = open(&file, "--splits 2").unwrap();
        let error = read_split(&view, 0).unwrap_err().to_string();
        assert!(error.contains("line 1: ") && error.contains("--quote '\"' --delimiter ','"), "{error}");
    }
}

#[test]
fn rows_of_one_field() {
    let scratch = Scratch::new();
    let part = [scratch.write("part-00000", "1|a\n2|b\n")];
    assert_refused(&run("cat --format csv", &part), 1, &["part-00000: line 1", "--delimiter '|'"]);
    assert_eq!(text(&part[0], r"--delimiter \t --format csv"), "1|a\n2|b\n");
    scratch.write(".pig_schema", r#"{"fields":[{"name":"a","type":55}]}"#);
    assert_eq!(text(&part[0], "--format csv"), "1|a\n2|b\n");
    scratch.write(".pig_schema", r#"{"fields":[{"name":"a","type":55},{"name":"b","type":55}]}"#);
    let part = [scratch.write("part-00000", "1 a\n2\n")];
    assert_refused(&run("cat --format csv", &part), 1, &["part-00000: line 1", "the schema has 2", "--delimiter"]);
}

#[test]
fn advice_for_an_unnamed_csv_has_its_quote() {
    let scratch = Scratch::new();
    let part = [scratch.write("part-00000", "\"1\",\"a\"\n2,\"b,c\"\n")];
    assert_refused(&run("cat --format tsv --delimiter ,", &part), 1, &["line 2", "--quote"]);
    let part = [scratch.write("part-00000", "\"1\",\"a\"\n")];
    assert_refused(&run("cat --format tsv", &part), 1, &["--delimiter ',' --quote '\"'"]);
}

#[test]
fn an_option_silences_only_the_checks_that_name_it() {
    let scratch = Scratch::new();
    let file = [scratch.write("t.tsv", "1\t\\N\n")];
    assert_refused(&run(r"cat --format csv --delimiter \t --quote none --encoding none", &file), 1, &["--escape"]);
    let file = [scratch.write("t.tsv", "1\t\"a\nb\"\n")];
    assert_refused(&run(r"cat --format csv --escape \ --input-null= --ragged", &file), 1, &["--quote"]);
}

#[test]
fn a_tsv_whose_quotes_hold_tabs_is_not_cut_at_them() {
    let scratch = Scratch::new();
    let file = [scratch.write("t.tsv", "id\tnote\n1\t\"a\tb\"\n2\tc\n")];
    assert_refused(&run("cat --input-header --format csv", &file), 1, &["t.tsv", "--quote"]);
    assert_eq!(text(&file[0], "--input-header --format csv --quote \""), "1,a\tb\n2,c\n");
}

#[test]
fn logs_prose_code_and_json_are_lines() {
    let scratch = Scratch::new();
    for (name, lines) in [
        ("app.log", "10:00:00,123 GET \"/a\n10:00:01,456 b\"\n\tat a.B(C:\\\n\\N\n"),
        ("story.txt", "He said,\"Come\nhome\"\nWell, no.\n"),
        ("Makefile", "all:\n\tcc a.c \\\n\t\t-o a\n\t\"b\n\tc\"\n"),
        ("part-00000", "{\"a\":1,\"b\":\"x,\"}\n{\"a\":2,\"b\":\"\\\\N\"}\n"),
        ("t.jsonl", "{\"a\":\t1}\n[\t\"\\\\\"]\n"),
        ("t.tsv", "1\t\"a\" b\n2\t\"open\n3\t\"also\n4\tC:\\New\n"),
    ] {
        let file = scratch.write(name, lines);
        for size in [1, 7, 99] {
            assert_eq!(text(&file, &format!("--split-size {size}")), lines);
            let tagged: String = lines.split_inclusive('\n').map(|line| [name, line].join("\t")).collect();
            assert_eq!(text(&file, &format!("--tag-file --split-size {size}")), tagged);
        }
        succeeded(run("verify", &[file]));
    }
}
