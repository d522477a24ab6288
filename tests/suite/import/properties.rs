//! Random schemas, hints and rows are written, and must read back the same under every plan.

use base64::Engine;
use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::*;
use crate::support::{json_lines, run, splits};

const SIMPLE: [&str; 7] = ["bool", "int", "long", "float", "double", "string", "bytes"];

enum Shape {
    Simple(&'static str),
    Record(Vec<Shape>),
    Map(Box<Shape>),
    Collection(Vec<Shape>),
}

fn fields(dice: &mut Rng, depth: usize) -> Vec<Shape> {
    (0..dice.usize(1..4)).map(|_| shape(dice, depth + 1)).collect()
}

fn shape(dice: &mut Rng, depth: usize) -> Shape {
    match dice.usize(..if depth < 4 { 6 } else { 1 }) {
        2 | 3 => Shape::Record(fields(dice, depth)),
        4 => Shape::Map(Box::new(shape(dice, depth + 1))),
        5 => Shape::Collection(fields(dice, depth)),
        _ => Shape::Simple(dice.choice(SIMPLE).unwrap()),
    }
}

fn schema(fields: &[Shape]) -> String {
    fn name(shape: &Shape) -> String {
        match shape {
            Shape::Simple(name) => (*name).to_owned(),
            Shape::Record(fields) => format!("record({})", schema(fields)),
            Shape::Map(value) => format!("map({})", name(value)),
            Shape::Collection(fields) => format!("collection(record({}))", schema(fields)),
        }
    }
    fields.iter().enumerate().map(|(at, field)| format!("f{at}:{}", name(field))).collect::<Vec<_>>().join(",")
}

/// Adds hint items for `fields`, and notes the paths that they split.
fn items(dice: &mut Rng, fields: &[Shape], prefix: &str, all: &mut Vec<String>, split: &mut Vec<String>) {
    for (at, field) in fields.iter().enumerate() {
        let path = format!("{prefix}f{at}");
        match field {
            Shape::Record(fields) if dice.bool() => {
                items(dice, fields, &format!("{path}."), all, split);
                split.push(path);
            }
            Shape::Map(_) if dice.bool() => {
                all.extend([format!("{path}#{{b|a}}"), format!("{path}#{{c}}")]);
                split.push(path);
            }
            _ if dice.bool() => all.push(path),
            _ => {}
        }
    }
}

fn hint(dice: &mut Rng, columns: &[Shape], split: &mut Vec<String>) -> String {
    let (mut all, mut clauses) = (Vec::new(), Vec::<Vec<&str>>::new());
    items(dice, columns, "", &mut all, split);
    dice.shuffle(&mut all);
    // Zebra wants the deeper items first.
    all.sort_by_key(|item| std::cmp::Reverse(item.matches('.').count()));
    for item in &all {
        let same_map = |other: &&str| other.split('#').next() == item.split('#').next();
        match clauses.last_mut().filter(|clause| dice.bool() && !clause.iter().any(same_map)) {
            Some(clause) => clause.push(item),
            None => clauses.push(vec![item]),
        }
    }
    let text = |clause: &Vec<&str>| format!("[{}]{}", clause.join(","), ["", " compress by lzo"][dice.usize(..2)]);
    clauses.iter().map(text).collect::<Vec<_>>().join(";")
}

fn record(dice: &mut Rng, fields: &[Shape], prefix: &str, split: &[String]) -> Value {
    let field = |(at, shape)| (format!("f{at}"), value(dice, shape, &format!("{prefix}f{at}"), split));
    Value::Object(fields.iter().enumerate().map(field).collect())
}

fn value(dice: &mut Rng, shape: &Shape, path: &str, split: &[String]) -> Value {
    if dice.u8(..7) == 0 && !split.iter().any(|other| other == path) {
        return Value::Null;
    }
    match shape {
        Shape::Simple("bool") => json!(dice.bool()),
        Shape::Simple("int") => json!(dice.i32(..) >> dice.u32(..32)),
        Shape::Simple("long") => json!(dice.i64(..) >> dice.u32(..64)),
        Shape::Simple("float" | "double") => json!(f64::from(dice.i16(-999..999)) / 8.0),
        Shape::Simple("string") => (0..dice.usize(..5))
            .map(|_| dice.choice(['\0', '\x01', '\n', '"', '\\', 'a', '𝄞']).unwrap())
            .collect::<String>()
            .into(),
        Shape::Simple(_) => {
            base64::prelude::BASE64_STANDARD.encode(&dice.u32(..).to_le_bytes()[dice.usize(..5)..]).into()
        }
        Shape::Record(fields) => record(dice, fields, &format!("{path}."), split),
        Shape::Map(inner) => {
            let mut entries = Map::new();
            for _ in 0..dice.usize(..4) {
                entries.insert(dice.choice(["a", "b", "c", "d", ""]).unwrap().into(), value(dice, inner, "?", split));
            }
            Value::Object(entries)
        }
        Shape::Collection(fields) => (0..dice.usize(..3)).map(|_| record(dice, fields, "?", split)).collect(),
    }
}

/// The same row, with its keys in another order and some of its nulls left out.
fn scrambled(dice: &mut Rng, row: &Value) -> String {
    let mut entries: Vec<_> = row.as_object().unwrap().clone().into_iter().collect();
    entries.retain(|(_, value)| !value.is_null() || dice.bool());
    dice.shuffle(&mut entries);
    Value::Object(entries.into_iter().collect()).to_string() + "\n"
}

#[track_caller]
fn assert_holds(table: &Path, rows: &[Value], context: &str) {
    succeeded(run("verify", &[table]));
    for plan in ["", "--split-size 150", "--splits 7", "--split-rows 11"] {
        let found = json_lines(&splits(&[table], &format!("--format jsonl {plan}")).concat());
        assert_eq!(found.len(), rows.len(), "{context} {plan}");
        for (found, wanted) in found.iter().zip(rows) {
            assert_eq!(found, wanted, "{context} {plan}");
        }
    }
}

#[test]
fn rows_come_back_as_they_went_in() {
    for seed in 0..30 {
        let (dice, scratch, mut split) = (&mut Rng::with_seed(seed), Scratch::new(), Vec::new());
        let mut columns = vec![Shape::Simple("bool"), Shape::Simple("string")];
        columns.extend(fields(dice, 0));
        let hints = [(); 2].map(|()| hint(dice, &columns, &mut split));
        let mut rows: Vec<_> = (0..dice.usize(..120)).map(|_| record(dice, &columns, "", &split)).collect();
        scratch.write("in.jsonl", rows.iter().map(|row| scrambled(dice, row)).collect::<String>());
        let (schema, part_rows) = (schema(&columns), format!("--part-rows={}", dice.usize(25..150)));
        let blocks = format!("--{}block-size={}", ["", "stored-"][dice.usize(..2)], 1 << dice.usize(..12));
        let context = format!("seed {seed}: {schema} {hints:?}");

        succeeded(import(&scratch, &["--schema", &schema, "--storage", &hints[0], &part_rows, &blocks, "in.jsonl"]));
        assert_holds(&scratch.path("t"), &rows, &context);

        let regroup = ["--storage", &hints[1], "--sort-by=f0,f1", &part_rows, &blocks, "t", "sorted"];
        succeeded(command(&scratch, "", &regroup).output().unwrap());
        // In the last sort column, Pig gives null the key of a NUL.
        rows.sort_by_key(|row| (row["f0"].as_bool(), row["f1"].as_str().unwrap_or("\0").to_owned()));
        assert_holds(&scratch.path("sorted"), &rows, &context);
    }
}
