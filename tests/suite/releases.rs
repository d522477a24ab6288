//! What users stored with an earlier release reads as it did then.

use std::fs;
use std::process::Command;

use crate::support::{Scratch, data, list, run, succeeded, text};

const RELEASE: &str = "release-0.1.0";

#[test]
fn tables_that_import_wrote() {
    for name in ["grouped", "sorted", "empty"] {
        let table = data(&format!("{RELEASE}/sources/{name}"));
        let wanted = fs::read_to_string(data(&format!("{RELEASE}/{name}.jsonl"))).unwrap();
        assert_eq!(text(&table, "--format jsonl --splits 2"), wanted);
        succeeded(run("verify", &[table]));
    }
}

#[test]
fn saved_plans_of_version_1() {
    let scratch = Scratch::new();
    let sources = scratch.path("data");
    // A plan knows its files by their times, which git does not keep.
    let copy = r#"cp -R "$1" "$2" && find "$2" -type f -exec touch -d @1700000000 {} +"#;
    let mut shell = Command::new("sh");
    succeeded(shell.args(["-c", copy, "sh"]).args([&data(&format!("{RELEASE}/sources")), &sources]).output().unwrap());
    let moved = |path| {
        let text = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        text.replace("/data/", &format!("{}/", sources.display()))
    };
    let mut plans = list(data(&format!("{RELEASE}/plans")));
    plans.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    assert_eq!(plans.len(), 10);
    for plan in plans {
        let options =
            if plan.ends_with("logs.jsonl") { "" } else { "--format jsonl --row-id --shuffle-key 7 --tag-split" };
        let saved = scratch.write("plan", moved(plan.clone()));
        let found = succeeded(run(&format!("cat {options} --plan {}", saved.display()), &[&sources]));
        assert_eq!(String::from_utf8_lossy(&found), moved(plan.with_extension("rows")), "{}", plan.display());
    }
}
