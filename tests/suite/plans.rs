//! Under any plan and projection, the splits end to end are the table's rows, each once.

use std::path::PathBuf;

use fastrand::Rng;

use crate::support::model::{self, ALL, ENTRIES, Row};
use crate::support::{Scratch, assert_same, cat_saved_plan, data, json_lines, open, splits, text};

const CODECS: [&str; 3] = ["none", "gz", "lzo"];

struct Union {
    tables: Vec<PathBuf>,
    rows: Vec<Row>,
    keys: usize,
    key_len: usize,
    scratch: Scratch,
}

impl Union {
    fn new(keys: usize, key_len: usize) -> Self {
        Self { tables: Vec::new(), rows: Vec::new(), keys, key_len, scratch: Scratch::new() }
    }

    fn add(&mut self, dice: &mut Rng, count: usize, width: usize, parts: usize, storage: [(&'static str, usize); 3]) {
        let rows = model::rows(dice, count, self.keys, self.key_len, width);
        let mut cuts: Vec<_> = (1..parts).map(|_| dice.usize(..=count)).chain([0, count]).collect();
        cuts.sort_unstable();
        let root = self.scratch.path(&format!("t{}", self.tables.len()));
        model::write(&root, &cuts.windows(2).map(|cut| &rows[cut[0]..cut[1]]).collect::<Vec<_>>(), storage);
        self.tables.push(root);
        self.rows.extend(rows);
    }

    /// Checks one random plan. `size` is about the largest split size that still cuts a part.
    fn check(&self, dice: &mut Rng, merge: bool, entries: &[&str], size: usize) {
        let mut options = format!("--format jsonl --row-id --columns {}", entries.join(","));
        let mut wanted: Vec<(usize, &Row)> = self.rows.iter().enumerate().collect();
        let (total, mut add) = (wanted.len(), |option: String| options.extend([" ", &option]));
        if dice.u8(..4) == 0 {
            let first = dice.usize(..=total);
            let rows = first..dice.usize(first..total + 9);
            add(format!("--rows {rows:?}"));
            wanted.retain(|(id, _)| rows.contains(id));
        }
        if dice.u8(..4) == 0 {
            let low = dice.usize(..self.keys);
            let [low, high] = [low, dice.usize(low..=self.keys)].map(|key| model::key(key, self.key_len));
            add(format!("--keys {low}..{high}"));
            wanted.retain(|(_, row)| low <= row.k && row.k < high);
        }
        if merge {
            add("--merge".to_owned());
            wanted.sort_by_key(|(_, row)| &row.k);
        }
        let (cut, count, each) = (dice.u8(..3), dice.usize(1..12), dice.usize(total / 12 + 1..total + 2));
        add(match cut {
            0 => format!("--split-size {}", dice.usize(size / 10..size)),
            1 => format!("--splits {count}"),
            _ => format!("--split-rows {each}"),
        });

        let (found, view) = (splits(&self.tables, &options), open(&self.tables, &options).unwrap());
        let counts: Vec<usize> = (0..found.len()).map(|at| view.row_count(at).unwrap().unwrap() as usize).collect();
        let (mut rest, mut last_key) = (&wanted[..], None);
        for (bytes, count) in found.iter().zip(&counts) {
            let rows = rest.split_off(..*count).unwrap_or_else(|| panic!("{options:.300}: too many rows"));
            let lines: String = rows.iter().map(|(id, row)| row.line(*id, entries)).collect();
            assert_same(bytes, lines.as_bytes(), &format!("{options:.300}"));
            if let (true, Some(first), Some(last)) = (merge, rows.first(), rows.last()) {
                assert!(last_key.replace(&last.1.k) != Some(&first.1.k), "{options:.300}: a key is in two splits");
            }
        }
        assert!(rest.is_empty(), "{options:.300}: {} rows are missing", rest.len());
        let (last, others) = counts.split_last().unwrap();
        let as_asked = match cut {
            1 => counts.len() == count && (merge || counts.iter().all(|rows| rows.abs_diff(*last) <= 1)),
            2 => merge || *last <= each && others.iter().all(|rows| *rows == each),
            _ => true,
        };
        assert!(as_asked, "{options:.300}: {counts:?}");
    }
}

fn projection(dice: &mut Rng) -> Vec<&'static str> {
    let mut entries = ENTRIES.to_vec();
    dice.shuffle(&mut entries);
    entries.truncate(dice.usize(1..5));
    entries
}

#[test]
fn any_plan_of_any_union_gives_each_row_once() {
    for seed in 0..25 {
        let dice = &mut Rng::with_seed(seed);
        let mut union = Union::new(dice.choice([1, 4, 50, 5000]).unwrap(), 1);
        for _ in 0..dice.usize(1..4) {
            let (count, parts) = (dice.choice([0, 1, 30, 300, 300]).unwrap(), dice.usize(1..5));
            let storage = [(); 3].map(|()| (CODECS[dice.usize(..3)], dice.usize(200..4000)));
            union.add(dice, count, 30, parts, storage);
        }
        for round in 0..12 {
            let entries = projection(dice);
            union.check(dice, round % 2 == 0, &entries, 5000);
        }
    }
}

#[test]
fn blocks_far_bigger_than_a_page_in_every_codec() {
    for (seed, codec) in (0..).zip(CODECS) {
        let (dice, mut union) = (&mut Rng::with_seed(seed), Union::new(40, 1));
        union.add(dice, 3000, 9000, 1, [("gz", 9000), (codec, 1 << 30), (codec, 1 << 30)]);
        union.add(dice, 100, 90, 2, [("gz", 900); 3]);
        for round in 0..4 {
            union.check(dice, round % 2 == 1, &ALL, 8 << 20);
        }
    }
}

#[test]
fn merges_of_long_keys_and_of_many_equal_keys() {
    for (keys, key_len, count) in [(9, 65_531, 70), (200, 3000, 700), (2, 1, 9000)] {
        let (dice, mut union) = (&mut Rng::with_seed(count as u64), Union::new(keys, key_len));
        for (parts, block_size) in [(1, 1 << 30), (3, 20_000), (2, 300_000)] {
            union.add(dice, count, 20, parts, [("none", block_size), ("gz", block_size), ("none", block_size)]);
        }
        for _ in 0..4 {
            union.check(dice, true, &["n", "r.y"], 1 << 20);
        }
    }
}

#[test]
fn row_ids_and_shuffle_keys_do_not_depend_on_the_plan() {
    let tables = [data("zebra/sorted-a/table"), data("zebra/sorted-b/table")];
    let rows = |plan: &str| {
        let mut rows =
            json_lines(&splits(&tables, &format!("--format jsonl --row-id --shuffle-key s {plan}")).concat());
        rows.sort_by_key(|row| row["row_id"].as_u64());
        rows
    };
    let all = rows("");
    assert!(all.iter().map(|row| row["row_id"].as_u64().unwrap()).eq(0..900));
    assert_eq!(all.iter().map(|row| &row["shuffle_key"]).collect::<std::collections::HashSet<_>>().len(), 900);
    for plan in ["--split-size 500", "--splits 11", "--split-rows 70", "--merge", "--merge --splits 5"] {
        assert!(rows(plan) == all, "{plan}");
    }
    assert!(rows("--rows 590..610 --merge") == all[590..610]);
    assert_ne!(text(&tables[0], "--shuffle-key s"), text(&tables[0], "--shuffle-key t"));
}

#[test]
fn a_saved_plan_gives_the_same_rows() {
    let tables = [data("zebra/sorted-a/table"), data("zebra/sorted-b/table")];
    for plan in ["--split-size 900", "--splits 7 --rows 100..800", "--merge --split-rows 200"] {
        let found = cat_saved_plan(&tables, plan, "--row-id --tag-split");
        assert_same(&found, &splits(&tables, &format!("--row-id --tag-split {plan}")).concat(), plan);
    }
}
