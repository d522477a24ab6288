//! Any text, cut anywhere, gives the records that reading it from start to end gives.

use std::path::Path;

use fastrand::Rng;

use crate::support::{Scratch, assert_same, cat_saved_plan, json_lines, open, pack, run, splits, succeeded};

const CODECS: [&str; 5] = ["", "gz", "deflate", "zst", "bz2"];

fn soup(dice: &mut Rng, tokens: &[&str], count: usize) -> String {
    (0..count).map(|_| tokens[dice.usize(..tokens.len())]).collect()
}

/// Several members, frames or streams, which may be empty and may end anywhere.
fn pack_in_parts(dice: &mut Rng, codec: &str, mut bytes: &[u8]) -> Vec<u8> {
    let mut parts: Vec<_> =
        (0..dice.usize(..5)).map(|_| bytes.split_off(..dice.usize(..=bytes.len())).unwrap()).collect();
    parts.push(bytes);
    parts.into_iter().map(|part| pack(codec, part)).collect::<Vec<_>>().concat()
}

fn any_plan(dice: &mut Rng, file: &Path, rows: usize) -> String {
    let len = file.metadata().unwrap().len() as usize;
    match dice.u8(..3) {
        0 => format!("--split-size {}", dice.usize(len / 30 + 1..len / 3 + 2)),
        1 => format!("--splits {}", dice.usize(1..20)),
        _ => format!("--split-rows {}", dice.usize(rows / 12 + 1..rows / 2 + 2)),
    }
}

/// The records that the `csv` crate finds, as TSV. Like it, splitfs passes over blank lines in a table.
fn csv_as_tsv(text: &str) -> (Vec<u8>, usize) {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
    let escape = |field: &str| field.replace('\n', r"\n").replace('\r', r"\r");
    let line = |record: csv::StringRecord| record.iter().map(escape).collect::<Vec<_>>().join("\t") + "\n";
    let lines: Vec<_> = reader.records().map(|record| line(record.unwrap())).collect();
    (lines.concat().into_bytes(), lines.len())
}

/// With `--escape none`, text may follow a closing quote, as it may for the crate.
const CSV: &str = "--delimiter , --escape none --no-input-header --format tsv";

#[test]
fn any_csv_gives_the_records_of_the_csv_crate() {
    let (scratch, mut unclosed) = (Scratch::new(), 0);
    for seed in 0..150 {
        let (dice, codec) = (&mut Rng::with_seed(seed), CODECS[seed as usize % 5]);
        let count = dice.usize(..200);
        let mut text = format!("a,b\n{}", soup(dice, &["\"", "\"", ",", ",\"", "\n", "\r", "\r\n", "é", "xy"], count));
        let name = format!("t.csv.{codec}");
        let mut write =
            |text: &str| scratch.write(name.trim_end_matches('.'), pack_in_parts(dice, codec, text.as_bytes()));
        // The crate closes a quote that is left open, which shows as a last line that does not become a record.
        if !csv_as_tsv(&format!("{text}\nend")).0.ends_with(b"\nend\n") {
            let error = open(&[write(&text)], CSV).and_then(|view| view.write([0], std::io::sink())).unwrap_err();
            assert!(error.to_string().contains("never closed"), "{seed}: {error}");
            text.push('"');
            unclosed += 1;
        }
        let (file, (wanted, rows)) = (write(&text), csv_as_tsv(&text));
        for _ in 0..4 {
            let options = format!("{CSV} {}", any_plan(dice, &file, rows));
            assert_same(&splits(&[&file], &options).concat(), &wanted, &format!("{seed} {options}"));
        }
    }
    assert!(unclosed > 10);
}

#[test]
fn a_csv_of_many_chunks_gives_the_records_of_the_csv_crate() {
    let (scratch, dice) = (Scratch::new(), &mut Rng::with_seed(1));
    let mut parts = vec!["a,b\n".to_owned()];
    for row in 0..9000 {
        // One field is longer than a chunk, and is full of what look like rows.
        let count = if row == 4000 { 90_000 } else { dice.usize(..30) };
        let inner = soup(dice, &["\"\"", "\n1,", "\r\n", "some longer words, and more of them"], count);
        parts.push(format!("{row},5\" pipe,\"{inner}\"{}", soup(dice, &["\n", "\r\n", "\r"], 1)));
    }
    let text = parts.concat();
    let (wanted, rows) = csv_as_tsv(&text);
    assert!(text.len() > 2 << 20);
    for (name, codec) in [("t.csv", ""), ("t.csv.gz", "gz"), ("t.csv.bz2", "bz2")] {
        let file = [scratch.write(name, pack_in_parts(dice, codec, text.as_bytes()))];
        for plan in ["--splits 2".to_owned(), any_plan(dice, &file[0], rows)] {
            assert_same(&succeeded(run(&format!("cat {CSV} {plan}"), &file)), &wanted, &format!("{name} {plan}"));
        }
        let raw = splits(&file, "--delimiter , --splits 7");
        assert_same(&raw.concat(), text.as_bytes(), name);
    }
}

#[test]
fn a_directory_of_unlike_files_gives_each_row_once_also_from_a_saved_plan() {
    for seed in 0..30 {
        let (scratch, dice, mut wanted) = (Scratch::new(), &mut Rng::with_seed(seed), String::new());
        for number in 0..dice.usize(1..7) {
            let (codec, count) = (CODECS[dice.usize(..5)], dice.usize(..12).saturating_sub(3));
            let rows = soup(dice, &["1,2\n", "\"x\n3,\",\"\"\"\"\r\n", "\n", "\u{feff},é\r"], count);
            wanted.push_str(&rows);
            let whole = format!("{}a,b\n{rows}", soup(dice, &["", "\u{feff}", "\r\n"], 1));
            let text = if count == 0 && dice.bool() { "" } else { whole.trim_end() };
            let name = format!("in/{number}.csv.{codec}");
            scratch.write(name.trim_end_matches('.'), pack_in_parts(dice, codec, text.as_bytes()));
        }
        // Behind a first row, the crate keeps a byte order mark, as splitfs does.
        let (source, (wanted, _)) = ([scratch.path("in")], csv_as_tsv(&format!("a,b\n{wanted}")));
        for (option, most) in [("--split-size", 60), ("--splits", 25), ("--split-rows", 9)] {
            let plan = format!("--input-header --delimiter , {option} {}", dice.usize(1..most));
            let context = format!("{seed} {plan}");
            assert_same(&splits(&source, &format!("{plan} --format tsv")).concat(), &wanted[4..], &context);
            let numbered = splits(&source, &format!("{plan} --row-id --tag-split")).concat();
            assert_same(&cat_saved_plan(&source, &plan, "--row-id --tag-split"), &numbered, &context);
        }
    }
}

/// A way to write values, as one of splitfs's dialects reads them.
#[derive(Debug)]
struct Writer {
    delimiter: &'static str,
    quoted: bool,
    escape: Option<char>,
    null: &'static str,
    line_end: &'static str,
}

impl Writer {
    fn options(&self) -> String {
        let quote = if self.quoted { "\"" } else { "none" };
        let escape = self.escape.map_or("none".to_owned(), String::from);
        let delimiter = self.delimiter.replace('\t', r"\t");
        format!(
            "--no-input-header --delimiter={delimiter} --quote {quote} --escape {escape} --input-null={}",
            self.null
        )
    }

    fn field(&self, dice: &mut Rng, value: Option<&str>) -> String {
        let Some(value) = value else { return self.null.to_owned() };
        let is_special = |c: char| self.delimiter.contains(c) || "\r\n".contains(c);
        let escaped = |escape: char, hides: &mut dyn FnMut(char) -> Option<char>| -> String {
            let mut written =
                |c| if c == escape { Some(c) } else { hides(c) }.map_or(vec![c], |hidden| vec![escape, hidden]);
            value.chars().flat_map(&mut written).collect()
        };
        if self.quoted {
            let needs_quotes = value == self.null || value.contains(is_special) || value.contains('"');
            let inner = escaped(self.escape.unwrap_or('"'), &mut |c| (c == '"').then_some(c));
            return if needs_quotes || dice.u8(..4) == 0 { format!("\"{inner}\"") } else { value.to_owned() };
        }
        // Postgres writes letters, and MySQL the bytes themselves.
        escaped(self.escape.unwrap(), &mut |c| match c {
            '\n' => Some(if dice.bool() { 'n' } else { c }),
            '\r' => Some('r'),
            '\0' => Some('0'),
            _ => is_special(c).then_some(c),
        })
    }
}

#[test]
fn any_values_in_any_dialect_come_back_under_any_plan() {
    const PARTS: [&str; 14] = ["\\", "\\", "\"", "\n", "\r\n", "\t", ",", ":", "|", "N", "^", "\0", "é", "some words"];
    let scratch = Scratch::new();
    for seed in 0..240 {
        let (dice, codec) = (&mut Rng::with_seed(seed), CODECS[seed as usize % 5]);
        let (quoted, escape) =
            [(true, None), (true, Some('\\')), (false, Some('\\')), (false, Some('^'))][dice.usize(..4)];
        let writer = Writer {
            delimiter: [",", "\t", "\x01", "::", "|:|", "→"][dice.usize(..6)],
            quoted,
            escape,
            null: if quoted { ["", r"\N", "NULL"][dice.usize(..3)] } else { [r"\N", "NULL"][dice.usize(..2)] },
            line_end: ["\n", "\r\n"][dice.usize(..2)],
        };
        let (mut text, mut wanted) = (String::new(), Vec::new());
        // The last few span several chunks.
        for _ in 0..if seed < 235 { dice.usize(1..30) } else { 25_000 } {
            let value = |dice: &mut Rng| {
                let count = dice.usize(..7);
                let value = soup(dice, &PARTS, count);
                // Under the escape `^`, a backslash needs none, and so this value is the mark.
                (dice.u8(..6) > 0 && (quoted || value != r"\N")).then_some(value)
            };
            let values = [(); 3].map(|()| value(dice));
            text += &values.each_ref().map(|value| writer.field(dice, value.as_deref())).join(writer.delimiter);
            text += writer.line_end;
            wanted.push(serde_json::json!({"$0": values[0], "$1": values[1], "$2": values[2]}));
        }
        let file = [scratch.write(&format!("t.{codec}"), pack_in_parts(dice, codec, text.as_bytes()))];
        for round in 0..3 {
            let plan = format!("{} --encoding none {}", writer.options(), any_plan(dice, &file[0], wanted.len()));
            let found = match round {
                0 if seed % 8 == 0 => cat_saved_plan(&file, &plan, "--format jsonl"),
                _ => splits(&file, &format!("{plan} --format jsonl")).concat(),
            };
            assert!(json_lines(&found) == wanted, "{seed} {plan} {writer:?}");
            assert_same(&splits(&file, &plan).concat(), text.as_bytes(), &format!("{seed} {plan}"));
        }
    }
}

/// Each line with its end, which the last one is given if it has none.
fn lines(mut text: &[u8], delimiter: Option<&str>) -> Vec<Vec<u8>> {
    let ends = delimiter.map_or(vec!["\n", "\r\n", "\r"], |delimiter| vec![delimiter]);
    let mut lines = Vec::new();
    while !text.is_empty() {
        let end_at =
            |at: usize| ends.iter().find(|end| text[at..].starts_with(end.as_bytes())).map(|end| at + end.len());
        match (0..text.len()).find_map(end_at) {
            Some(end) => lines.push(text.split_off(..end).unwrap().to_vec()),
            None => lines.push([std::mem::take(&mut text), ends[0].as_bytes()].concat()),
        }
    }
    lines
}

const DELIMITERS: [Option<&str>; 6] = [None, None, Some("~"), Some("~~"), Some("a~a"), Some("\r\n")];
const TOKENS: [&str; 8] = ["\n", "\r", "\r\n", "~", "~", "a", "a", "\t\"é"];

fn delimiter_option(delimiter: Option<&str>) -> String {
    delimiter.map(|end| format!("--record-delimiter {}", end.escape_default())).unwrap_or_default()
}

#[test]
fn a_line_goes_to_the_split_that_holds_the_byte_before_it() {
    let scratch = Scratch::new();
    for seed in 0..90 {
        let (dice, delimiter) = (&mut Rng::with_seed(seed), DELIMITERS[seed as usize % 6]);
        let text = soup(dice, &TOKENS, seed as usize);
        let file = [scratch.write("t", &text)];
        for size in [1, dice.usize(2..9), dice.usize(9..40)] {
            let options = format!("--split-size {size} {}", delimiter_option(delimiter));
            let count = (1..=text.len() + 1).find(|count| (text.len() - (count - 1) * size) * 10 <= size * 11).unwrap();
            let (mut wanted, mut start) = (vec![Vec::<u8>::new(); count], 0usize);
            for line in lines(text.as_bytes(), delimiter) {
                wanted[(start.saturating_sub(1) / size).min(count - 1)].extend(&line);
                start += line.len();
            }
            assert_eq!(splits(&file, &options), wanted, "{text:?} {options}");
        }
    }
}

#[test]
fn compressed_lines_and_their_ids_are_the_same_under_any_plan() {
    let scratch = Scratch::new();
    for seed in 0..150 {
        let (dice, delimiter) = (&mut Rng::with_seed(seed), DELIMITERS[seed as usize % 6]);
        let (codec, count) = (["bz2", CODECS[seed as usize % 5]][seed as usize / 30 % 2], dice.usize(..90));
        let text = soup(dice, &TOKENS, count);
        let (name, wanted) = (format!("t.{codec}"), lines(text.as_bytes(), delimiter));
        let file = [scratch.write(&name, pack_in_parts(dice, codec, text.as_bytes()))];
        let reading = delimiter_option(delimiter);
        let numbered =
            |plan: &str| splits(&file, &format!("{reading} {plan} --format tsv --row-id --shuffle-key 1")).concat();
        for _ in 0..2 {
            let plan = any_plan(dice, &file[0], wanted.len());
            let context = format!("{seed} {name} {reading} {plan}");
            assert_same(&splits(&file, &format!("{reading} {plan}")).concat(), &wanted.concat(), &context);
            assert_same(&numbered(&plan), &numbered(""), &context);
        }
    }
}

#[test]
fn line_ends_that_straddle_the_edges_of_chunks() {
    let scratch = Scratch::new();
    for (end, reading) in [("\r\n", ""), ("~~", "--record-delimiter ~~"), ("<=>", "--record-delimiter <=>")] {
        // Lines are a power of two long, so every edge falls at the same place in one.
        let line = format!("{}{end}", "x".repeat(4096 - end.len()));
        for shift in 0..=end.len() {
            let text = "y".repeat(shift) + &line.repeat(270);
            for codec in ["", "gz"] {
                let file = [scratch.write(&format!("t.{codec}"), pack(codec, text.as_bytes()))];
                let found = splits(&file, &format!("{reading} --format tsv --split-size 768K")).concat();
                assert_same(&found, text.replace(end, "\n").as_bytes(), &format!("{end:?} {shift} {codec}"));
            }
        }
    }
}

#[test]
fn other_encodings_become_the_same_utf8() {
    let scratch = Scratch::new();
    for seed in 0..31 {
        let (dice, codec) = (&mut Rng::with_seed(seed), CODECS[seed as usize % 5]);
        let count = if seed == 30 { 6000 } else { dice.usize(..99) };
        // The UTF-16 of U+0A0D is a CR and an LF.
        let wide = soup(dice, &["\n", "\r\n", "\u{a0d}", "📜", "é\t", &"📜a".repeat(99)], count) + "\n";
        let narrow = soup(dice, &["\n", "\r\n", "é", "ÿ\t", "a", &"é".repeat(600)], count) + "\n";
        let units = || [0xFEFF].into_iter().chain(wide.encode_utf16());
        let (stored, text, reading): (Vec<u8>, _, _) = match seed % 3 {
            0 => (units().flat_map(u16::to_le_bytes).collect(), &wide, ""),
            1 => (units().flat_map(u16::to_be_bytes).collect(), &wide, ""),
            _ => (format!("a{narrow}").chars().map(|c| c as u8).collect(), &format!("a{narrow}"), "--encoding latin1"),
        };
        let file = [scratch.write(&format!("t.{codec}"), pack_in_parts(dice, codec, &stored))];
        for _ in 0..3 {
            let options = format!("{reading} {}", any_plan(dice, &file[0], count));
            assert_same(&splits(&file, &options).concat(), text.as_bytes(), &format!("{seed} {options}"));
        }
    }
}
