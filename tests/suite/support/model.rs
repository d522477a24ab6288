//! A table as a list of rows. Its three groups split a record and a map between them.

use std::path::Path;

use fastrand::Rng;

use super::formats::{self, Record, TFile};

const SCHEMA: &str = "k:string,n:long,r:record(x:int,y:string),m:map(int)";
const HINT: &str = "[k,r.x];[n,m#{a}]";
const GROUPS: [&str; 3] = ["k:string,r.x:int", "n:long,m:map(int)", "r.y:string,m:map(int)"];
pub(crate) const ALL: [&str; 4] = ["k", "n", "r", "m"];
pub(crate) const ENTRIES: [&str; 9] = ["k", "n", "r", "m", "r.x", "r.y", "m#{a}", "m#{b}", "m#{a|b}"];

#[derive(Clone)]
pub(crate) struct Row {
    pub(crate) k: String,
    n: i64,
    x: Option<i32>,
    y: String,
    a: Option<i32>,
    b: Option<i32>,
}

pub(crate) fn tuple(fields: &[Vec<u8>]) -> Vec<u8> {
    [&[0x6E][..], &(fields.len() as i32).to_be_bytes(), &fields.concat()].concat()
}

pub(crate) fn string(text: &str) -> Vec<u8> {
    [&[0x3C][..], &(text.len() as i32).to_be_bytes(), text.as_bytes()].concat()
}

pub(crate) fn int(value: Option<i32>) -> Vec<u8> {
    value.map_or(vec![1], |value| [&[0x0A][..], &value.to_be_bytes()].concat())
}

fn map(key: &str, value: Option<i32>) -> Vec<u8> {
    value.map_or(vec![0x64, 0, 0, 0, 0], |_| [vec![0x64, 0, 0, 0, 1], string(key), int(value)].concat())
}

/// Rows in key order. There are `keys` different keys, padded to `key_len`; `r.y` has up to `width` bytes.
pub(crate) fn rows(dice: &mut Rng, count: usize, keys: usize, key_len: usize, width: usize) -> Vec<Row> {
    let letters: String = (0..width + 999).map(|_| dice.alphanumeric()).collect();
    let row = |_| {
        let [x, a, b] = [(); 3].map(|()| dice.bool().then(|| dice.i32(..)));
        let y = letters[dice.usize(..999)..][..dice.usize(..=width)].to_owned();
        Row { k: key(dice.usize(..keys), key_len), n: dice.i64(..), x, y, a, b }
    };
    let mut rows: Vec<Row> = (0..count).map(row).collect();
    rows.sort_by(|a, b| a.k.cmp(&b.k));
    rows
}

/// Keys differ only at their end.
pub(crate) fn key(number: usize, len: usize) -> String {
    format!("{}{number:05}", "k".repeat(len))
}

impl Row {
    fn record(&self, group: usize) -> Record {
        let fields = match group {
            0 => [string(&self.k), int(self.x)],
            1 => [[&[0x0F][..], &self.n.to_be_bytes()].concat(), map("a", self.a)],
            _ => [string(&self.y), map("b", self.b)],
        };
        (self.k.clone().into_bytes(), tuple(&fields))
    }

    fn value(&self, entry: &str) -> String {
        match entry {
            "k" => format!("\"{}\"", self.k),
            "n" => self.n.to_string(),
            "r.x" => self.x.map_or("null".to_owned(), |x| x.to_string()),
            "r.y" => format!("\"{}\"", self.y),
            "r" => format!(r#"{{"x":{},"y":{}}}"#, self.value("r.x"), self.value("r.y")),
            _ => {
                let wanted =
                    [("a", self.a), ("b", self.b)].into_iter().filter(|it| entry == "m" || entry.contains(it.0));
                let pairs: Vec<_> = wanted.filter_map(|(key, value)| Some(format!("\"{key}\":{}", value?))).collect();
                format!("{{{}}}", pairs.join(","))
            }
        }
    }

    /// Its line under `--format jsonl --row-id`.
    pub(crate) fn line(&self, id: usize, entries: &[&str]) -> String {
        let fields: Vec<_> = entries.iter().map(|entry| format!("\"{entry}\":{}", self.value(entry))).collect();
        format!("{{\"row_id\":{id},{}}}\n", fields.join(","))
    }
}

/// Writes a table that is sorted by `k`. Each group has a codec and a block size. Some parts may be empty.
pub(crate) fn write(root: &Path, parts: &[&[Row]], storage: [(&'static str, usize); 3]) {
    let group = |number: usize| {
        let (codec, block_size) = storage[number];
        let records = |rows: &[Row]| rows.iter().map(|row| row.record(number)).collect::<Vec<_>>();
        (GROUPS[number], parts.iter().map(|rows| TFile::new(codec, true, block_size, &records(rows))).collect())
    };
    formats::write_table(root, SCHEMA, HINT, Some("k"), &[0, 1, 2].map(group));
}
