//! What is done with each input. A target returns `None` as soon as its input is refused.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use splitfs::{ErrorKind, Options, View, fuzzing};

use crate::formats::{self, TFile};
use crate::scratch::write;

pub(crate) const TABLES: [&str; 6] =
    ["nested-split", "map-split", "record-split", "dropped-split", "sorted-b", "release-0.5"];
pub(crate) const REPLACED: [&str; 4] = [".btschema", "CG0/.schema", "CG0/part-0", "CG0/.meta"];
pub(crate) const PIG_SCHEMA: &str = r#"{"fields":[{"type":10},{"type":15},{"type":20},{"type":25},{"type":5},{"type":70},
{"type":110,"schema":{"fields":[{"type":10},{"type":55}]}},
{"type":120,"schema":{"fields":[{"type":110,"schema":{"fields":[{"type":10},{"type":100}]}}]}},
{"type":100,"schema":{"fields":[{"type":110}]}},{"type":110}]}"#;

/// The library turns a panic on a worker into an error of the kind `Internal`.
fn sound<T>(outcome: splitfs::Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}")).ok()
}

fn options(words: &str) -> Options {
    Options::parse(words.split_whitespace()).unwrap()
}

pub(crate) fn open(sources: &[impl AsRef<Path>], words: &str) -> Option<View> {
    sound(View::open(sources, &options(words)))
}

pub(crate) fn read(view: &View) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    sound(view.write(0..view.split_count(), &mut bytes)).map(|()| bytes)
}

pub(crate) fn table_path(choice: u8) -> PathBuf {
    format!("data/zebra/{}/table", pick(&TABLES, choice)).into()
}

fn pick<T: Copy>(choices: &[T], byte: u8) -> T {
    choices[usize::from(byte) % choices.len()]
}

fn verify(source: impl AsRef<Path>, words: &str) {
    for fault in sound(fuzzing::verify(source.as_ref(), &options(words))).unwrap_or_default() {
        sound::<()>(Err(fault));
    }
}

/// Plans that can be read give the same bytes.
fn read_alike(source: impl AsRef<Path>, words: &str, plans: &[&str]) -> Option<Vec<u8>> {
    let mut all = plans.iter().filter_map(|plan| read(&open(&[&source], &format!("{words} {plan}"))?));
    let first = all.next()?;
    all.for_each(|other| assert!(other == first, "{} and {}", first.escape_ascii(), other.escape_ascii()));
    Some(first)
}

fn check_json_lines(text: &[u8]) {
    for line in str::from_utf8(text).unwrap().split_terminator('\n') {
        serde_json::from_str::<serde::de::IgnoredAny>(line).unwrap_or_else(|error| panic!("{line}: {error}"));
    }
}

fn read_in_every_format(source: &str, words: &str) -> Option<()> {
    let render = |format: &str| read(&open(&[source], &format!("{words} --format {format}"))?);
    render("jsonl").into_iter().chain(render("jsonl --bytes text")).for_each(|text| check_json_lines(&text));
    for format in ["tsv", "csv --bytes base64", "csv", "pig"] {
        render(format);
    }
    let view = open(&[source], &format!("{words} --format tsv"))?;
    sound(view.scan(0, |row| drop(format!("{row:?}"))))
}

pub fn tfile(data: &[u8]) -> Option<()> {
    let path = write("tfile/t", data);
    let view = open(&[path], "--kind tfile --splits 3")?;
    (0..3).for_each(|split| drop((sound(view.locations(split)), sound(view.row_count(split)))));
    verify(path, "--kind tfile");
    open(&[path, path], "--kind tfile --merge --splits 3 --keys a..").as_ref().and_then(read);
    read_alike(path, "--kind tfile --row-id", &["", "--splits 3", "--split-size 200"]).map(drop)
}

/// Two bytes choose a table and one of its files, which the rest replaces. A fifth choice is the index in `.meta`.
pub fn table(data: &[u8]) -> Option<()> {
    let (&[table, file], bytes) = data.split_first_chunk()?;
    let root = table_path(table);
    let (name, bytes) = match REPLACED.get(usize::from(file % 5)) {
        Some(name) => (*name, bytes.to_vec()),
        None => ("CG0/.meta", formats::meta_file(bytes.to_vec())),
    };
    let path = root.join(name);
    let original = fs::read(&path).ok()?;
    fs::write(&path, bytes).unwrap();
    if open(&[&root], "").is_some() {
        read_alike(&root, "--format jsonl", &["", "--splits 2"]).inspect(|text| check_json_lines(text));
        open(&[&root, &root], "--merge --splits 2 --keys 1..").as_ref().and_then(read);
    }
    verify(&root, "");
    fs::write(path, original).unwrap();
    Some(())
}

pub fn schema(data: &[u8]) -> Option<()> {
    let (columns, canonical) = sound(fuzzing::schema(str::from_utf8(data).ok()?))?;
    assert_eq!(fuzzing::schema(&canonical).unwrap(), (columns, canonical));
    Some(())
}

/// A schema, NUL and a hint.
pub fn hint(data: &[u8]) -> Option<()> {
    let (schema, hint) = str::from_utf8(data).ok()?.split_once('\0')?;
    let (columns, _) = sound(fuzzing::schema(schema))?;
    let stored = sound(fuzzing::groups(&columns, hint))?.concat();
    for column in columns {
        assert!(stored.iter().any(|it| it.name.starts_with(&column.name)), "{} is in no group", column.name);
    }
    Some(())
}

pub fn projection(data: &[u8]) -> Option<()> {
    let (table, list) = data.split_first()?;
    let columns = format!("--columns={}", str::from_utf8(list).ok()?);
    let options = sound(Options::parse([&columns, "--rows=..3", "--format=jsonl"]))?;
    read(&sound(View::open(&[table_path(*table)], &options))?).map(|text| check_json_lines(&text))
}

/// A byte chooses the type and the projection of every column. The rest is a stored row.
pub fn tuple(data: &[u8]) -> Option<()> {
    const SHAPES: [(&str, &str); 6] = [
        ("bytes", ""),
        ("double", ""),
        ("record(x:int,m:map(bytes))", ""),
        ("record(x:int,m:map(bytes))", ".m#{a}"),
        ("map(record(x:string))", "#{a|k1}"),
        ("collection(record(x:int,y:string))", ""),
    ];
    let (shape, row) = data.split_first()?;
    let ((ty, path), width) = (pick(&SHAPES, *shape), row.get(4).map_or(1, |count| (*count).clamp(1, 20)));
    let list = |suffix: &str| (0..width).map(|at| format!("c{at}{suffix}")).collect::<Vec<_>>().join(",");
    let (schema, part) = (list(&format!(":{ty}")), TFile::new("none", false, 999, &[(Vec::new(), row.to_vec())]));
    formats::write_table("tuple".as_ref(), &schema, "", None, &[(&schema, vec![part])]);
    read_in_every_format("tuple", &format!("--columns {}", list(path)))
}

/// A byte for the split size, then a file. It is read right, or not at all.
pub fn bzip2(data: &[u8]) -> Option<()> {
    let (size, stored) = data.split_first()?;
    let plan = format!("--split-size {}", usize::from(*size).max(stored.len() / 12) + 1);
    let found = read_alike(write("bzip2/t.bz2", stored), "--kind text --encoding none", &["", &plan])?;
    // splitfs decodes every block with the largest size, so it may read a stream that understates its own.
    let mut plain = Vec::new();
    bzip2::read::MultiBzDecoder::new(stored).read_to_end(&mut plain).ok()?;
    assert!(Some(found) == read(&open(&[write("bzip2/t", &plain)], "--kind text --encoding none")?));
    Some(())
}

/// Three bytes choose the options and the split size. The rest is the text.
pub fn text(data: &[u8]) -> Option<()> {
    const READING: [&str; 8] = [
        "--no-input-header",
        "--input-header",
        "--input-header --skip-lines 1",
        "--no-input-header --quote ' --delimiter ;",
        "--no-input-header --record-delimiter aba",
        "--input-header --record-delimiter \\r\\n",
        "--no-input-header --encoding latin1",
        "--input-header --encoding shift_jis",
    ];
    let (&[reading, writing, size], text) = data.split_first_chunk()?;
    let path = write(pick(&["text/t.csv", "text/t.tsv"], reading / 8), text);
    let format = pick(&["raw", "raw --row-id", "jsonl", "csv --header", "tsv --columns $1,$0", "pig"], writing);
    let words = format!("--kind text {} --format {format}", pick(&READING, reading));
    let by_size = format!("--split-size {}", usize::from(size % 32).max(text.len() / 12) + 1);
    let by_rows = format!("--split-rows {}", text.len() / 20 + 1);
    let found = read_alike(path, &words, &["", &by_size, &by_rows])?;
    (format == "jsonl").then(|| check_json_lines(&found))
}

/// Text with typed columns. A NUL in it starts a `.pig_schema` of its own.
pub fn pig(data: &[u8]) -> Option<()> {
    let mut halves = data.splitn(2, |byte| *byte == 0);
    write("pig/part-0", halves.next()?);
    write("pig/.pig_schema", halves.next().unwrap_or(PIG_SCHEMA.as_bytes()));
    read_in_every_format("pig", "--kind text")
}

/// A byte says whether the rest is a node's file, or one container's value.
pub fn yarn(data: &[u8]) -> Option<()> {
    let (mode, rest) = data.split_first()?;
    let node = if mode % 2 == 0 { rest.to_vec() } else { formats::yarn_file("none", vec![("c", rest.to_vec())]) };
    let (view, mut names) = (open(&[write("yarn/node_1", &node)], "--kind yarn")?, HashSet::new());
    for split in 0..view.split_count() {
        let name = view.name(split).into_string().unwrap();
        assert!(name.len() <= 255 && !name.contains(['/', '\0']) && !name.starts_with(['.', '@']), "{name}");
        assert!(names.insert(name));
        sound(view.write([split], std::io::sink()));
    }
    Some(())
}

pub fn index(data: &[u8]) -> Option<()> {
    fuzzing::saved_index(data).map(drop)
}

/// Whether a line could name a file outside the scratch directory. A path is a string, or an array of its bytes.
fn leaves_scratch(json: &Json) -> bool {
    let leaves = |path: &[u8]| path.starts_with(b"/") || path.windows(2).any(|pair| pair == b"..");
    match json {
        Json::String(text) => leaves(text.as_bytes()),
        Json::Array(items) => {
            let bytes: Option<Vec<u8>> = items.iter().map(|item| item.as_u64()?.try_into().ok()).collect();
            bytes.is_some_and(|bytes| leaves(&bytes)) || items.iter().any(leaves_scratch)
        }
        Json::Object(entries) => entries.values().any(leaves_scratch),
        _ => false,
    }
}

pub fn plan(data: &[u8]) -> Option<()> {
    let line = serde_json::from_slice(data).ok().filter(|json| !leaves_scratch(json))?.to_string();
    for words in ["", "--format jsonl --row-id --tag-split"] {
        read(&sound(fuzzing::open_plan_line(&line, &options(words)))?);
    }
    Some(())
}
