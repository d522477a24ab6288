//! What must hold for every kind of source that has rows, whatever the plan.

use std::path::PathBuf;

use splitfs::Value;

use crate::support::{Scratch, cat_saved_plan, data, list, open, pack, run, splits, succeeded};

const PLANS: [&str; 7] =
    ["", "--split-size 900", "--split-size 20K", "--splits 1", "--splits 7", "--split-rows 401", "--split-rows 99999"];

struct Case {
    source: PathBuf,
    /// How it is read.
    options: &'static str,
}

/// Each kind is in partitions, so that the stages take part.
fn cases(scratch: &Scratch) -> Vec<Case> {
    let mut dice = fastrand::Rng::with_seed(5);
    let mut rows = |line: fn(usize, u64) -> String| (0..1500).map(|n| line(n, dice.u64(..))).collect::<String>();
    let plain = rows(|n, noise| format!("{n}\t{noise:x}\n"));
    let quoted = format!("a,b\r\n{}", rows(|n, noise| format!("{n},\"{noise:x}\n\"\"\"\r\n")));
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let members: Vec<_> = plain.as_bytes().chunks(5000).map(|part| pack("bz2", part)).collect();
    for (name, bytes) in
        [("x", plain.clone().into()), ("x.gz", pack("gz", plain.as_bytes())), ("x.bz2", members.concat())]
    {
        scratch.write(&format!("{name}/p=1/{name}"), &bytes);
        scratch.write(&format!("{name}/p=2/{name}"), &bytes);
    }
    scratch.write("x/p=2/empty", "");
    scratch.write("x.gz/p=3/utf16", utf16);
    scratch.write("csv/p=1/x.csv", &quoted);
    scratch.write("csv/x.csv", format!("\u{feff}{}", quoted.trim_end()));
    std::fs::create_dir(scratch.path("zebra")).unwrap();
    for table in ["zebra/p=1", "zebra/p=2"] {
        succeeded(run(
            "import --block-size 2K --part-rows 600 --storage [c0];[c1]",
            &[scratch.path("x/p=1"), scratch.path(table)],
        ));
    }
    for (number, part) in
        list(scratch.path("zebra/p=1/CG1")).iter().filter(|it| it.to_str().unwrap().contains("part-")).enumerate()
    {
        scratch.write(&format!("tfile/p={number}/part"), std::fs::read(part).unwrap());
    }
    let case = |name, options| Case { source: scratch.path(name), options };
    vec![
        case("x", "--schema n:long,v:bytes"),
        case("x.gz", ""),
        case("x.bz2", ""),
        case("csv", "--input-header"),
        case("zebra", "--schema c1:string,c0:int"),
        case("tfile", "--kind tfile"),
        Case { source: data("../../demo/weblog"), options: "--rows 5000..7000" },
    ]
}

impl Case {
    fn lines(&self, options: &str) -> Vec<String> {
        let all = splits(&[&self.source], &format!("{} --format jsonl --row-id {options}", self.options)).concat();
        String::from_utf8(all).unwrap().lines().map(str::to_owned).collect()
    }
}

#[test]
fn any_plan_gives_each_row_once_and_a_saved_plan_gives_the_same() {
    let scratch = Scratch::new();
    for case in cases(&scratch) {
        let all = case.lines("");
        assert!(
            all.len() >= 1500
                && (all[0].ends_with(r#"","p":"1"}"#) || all[0].contains("\"p\":") || case.options.contains("--rows"))
        );
        for plan in PLANS {
            assert!(case.lines(plan) == all, "{} {plan}", case.source.display());
            let saved = cat_saved_plan(&[&case.source], &format!("{} {plan}", case.options), "--format jsonl --row-id");
            assert!(String::from_utf8(saved).unwrap().lines().eq(&all), "{} {plan}, saved", case.source.display());
        }
    }
}

#[test]
fn a_range_of_rows_is_those_rows() {
    let (scratch, mut dice) = (Scratch::new(), fastrand::Rng::with_seed(6));
    for case in cases(&scratch).iter().filter(|case| !case.options.contains("--rows")) {
        let all = case.lines("");
        for plan in PLANS {
            let start = dice.usize(..all.len());
            let edges = [0..1, 1499..1501, 1500..1500, 0..1500, 1500..99_999, all.len() - 1..all.len(), 99_999..99_999];
            for rows in edges.into_iter().chain([start..start + dice.usize(..2000), start..usize::MAX]) {
                let options = format!("{plan} --rows {rows:?}");
                let wanted = &all[rows.start.min(all.len())..rows.end.min(all.len())];
                assert!(case.lines(&options) == wanted, "{} {options}", case.source.display());
            }
            let options = format!("{} {plan} --rows {start}..{}", case.options, start + 700);
            let saved =
                String::from_utf8(cat_saved_plan(&[&case.source], &options, "--format jsonl --row-id")).unwrap();
            assert!(saved.lines().eq(all.iter().skip(start).take(700)), "{} {options}", case.source.display());
        }
    }
}

#[test]
fn a_range_of_raw_rows_is_cut_as_asked() {
    let scratch = Scratch::new();
    let file = scratch.write("t", "0\n1\n2\n3\n4\n5\n6\n7");
    let cut = |options| {
        splits(&[&file], options).into_iter().map(|split| String::from_utf8(split).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(cut("--rows 1..6 --split-rows 2"), ["1\n2\n", "3\n4\n", "5\n"]);
    assert_eq!(cut("--rows 4.. --splits 2"), ["4\n5\n", "6\n7\n"]);
    assert_eq!(cut("--rows 3..6 --split-size 4"), ["3\n4\n", "5\n"]);
    assert_eq!(cut("--rows 9.."), [""]);
}

#[test]
fn values_counts_and_imports_agree_with_the_text() {
    let scratch = Scratch::new();
    for (number, case) in cases(&scratch).iter().enumerate() {
        let added = "--row-id --shuffle-key 3 --tag-file";
        let view = open(&[&case.source], &format!("{} {added} --format jsonl --splits 3", case.options)).unwrap();
        let (mut wanted, mut found, mut counted) = (Vec::new(), Vec::new(), 0);
        view.write(0..3, &mut wanted).unwrap();
        for split in 0..3 {
            counted += view.row_count(split).unwrap().unwrap() as usize;
            let note = |row: &[Value<'_>]| {
                found.push(
                    row[..3]
                        .iter()
                        .map(|value| match value {
                            Value::String(text) => str::from_utf8(text).unwrap().into(),
                            Value::Long(n) => (*n).into(),
                            other => panic!("{other:?}"),
                        })
                        .collect::<Vec<serde_json::Value>>(),
                );
            };
            view.scan(split, note).unwrap();
        }
        let values = |text: &[u8]| -> Vec<Vec<_>> {
            crate::support::json_lines(text)
                .iter()
                .map(|row| row.as_object().unwrap().values().cloned().collect())
                .collect()
        };
        assert_eq!(counted, found.len());
        assert!(values(&wanted).iter().map(|row| &row[..3]).eq(&found), "{}", case.source.display());

        let table = scratch.path(&format!("import-{number}"));
        let reading = if case.options.contains("--schema") { "" } else { case.options };
        succeeded(run(&format!("import {reading} {added} --storage [row_id]"), &[&case.source, &table]));
        let direct = splits(&[&case.source], &format!("{reading} {added} --format jsonl")).concat();
        assert!(values(&splits(&[&table], "--format jsonl").concat()) == values(&direct), "{}", case.source.display());
    }
}
