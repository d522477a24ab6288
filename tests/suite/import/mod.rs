//! `splitfs import`, run as a command.

mod atomicity;
mod permissions;
mod properties;
mod refusals;
mod sources;

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::support::{BINARY, Scratch, list, succeeded, text};

/// Runs in `scratch`, after the shell commands in `setup`.
fn command(scratch: &Scratch, setup: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("umask 022\n{setup}\nexec \"$@\""), "sh", BINARY, "import"]).args(arguments);
    command.current_dir(scratch.path("")).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Imports to the table `t`.
fn import(scratch: &Scratch, arguments: &[&str]) -> Output {
    command(scratch, "", arguments).arg("t").output().unwrap()
}

/// The schema and rows of an import, which is then removed.
#[track_caller]
fn imported(scratch: &Scratch, setup: &str, arguments: &[&str]) -> (String, String) {
    succeeded(command(scratch, setup, arguments).arg("t").output().unwrap());
    let table = scratch.path("t");
    let found = (info(&table)["schema"].as_str().unwrap().to_owned(), text(&table, "--format jsonl"));
    std::fs::remove_dir_all(table).unwrap();
    found
}

fn info(table: &Path) -> serde_json::Value {
    serde_json::from_slice(&succeeded(Command::new(BINARY).args(["info", "--json"]).arg(table).output().unwrap()))
        .unwrap()
}

fn staged(scratch: &Scratch) -> Vec<PathBuf> {
    let is_staging = |path: &PathBuf| path.file_name().unwrap().to_string_lossy().starts_with(".splitfs-import-");
    list(scratch.path("")).into_iter().filter(is_staging).collect()
}

#[track_caller]
fn assert_nothing_is_left(scratch: &Scratch) {
    assert!(!scratch.path("t").exists());
    assert_eq!(staged(scratch), Vec::<PathBuf>::new());
}

/// Lines of a key that repeats, a rising number and about 100 bytes that compress by half.
fn lines(count: usize) -> Vec<String> {
    let mut dice = fastrand::Rng::with_seed(1);
    (0..count).map(|n| format!("{}\t{n}\t{:032x}{:064}\n", dice.i32(-500..500), dice.u128(..), dice.u128(..))).collect()
}

const LINES: [&str; 2] = ["--schema", "k:int,n:long,s:string"];
