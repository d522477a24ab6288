//! An import that does not finish leaves no table, and no import touches one that exists.

use std::fs;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::{assert_refused, open};

/// An import that has written blocks, and waits for more rows.
#[expect(unsafe_code)]
fn under_way(scratch: &Scratch) -> Child {
    let mut command =
        command(scratch, "", &[&LINES[..], &["--block-size=4K", "--input-format=tsv", "-", "t"]].concat());
    let heed_interrupts = || {
        // SAFETY: it takes no pointer.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
        Ok(())
    };
    // A shell starts background jobs, such as these tests may be, with SIGINT ignored.
    // SAFETY: `signal` may be called between fork and exec.
    unsafe { command.pre_exec(heed_interrupts) };
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(lines(30_000).concat().as_bytes()).unwrap();
    while !staged(scratch).iter().any(|directory| directory.join("table/CG0/part-00000").exists()) {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    child
}

fn end_with(signal: i32, mut child: Child) {
    let _still_open = child.stdin.take();
    kill_process(Pid::from_child(&child), Signal::from_named_raw(signal).unwrap()).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(signal));
}

#[test]
fn a_bad_value_after_many_blocks() {
    let scratch = Scratch::new();
    scratch.write("in.tsv", lines(20_000).concat() + "1\tlate\tx\n");
    for order in ["--block-size=4K", "--sort-by=k"] {
        let output = import(&scratch, &[LINES[0], LINES[1], order, "in.tsv"]);
        assert_refused(&output, 1, &["in.tsv: line 20001: column `n`: `late`"]);
        assert_nothing_is_left(&scratch);
    }
}

#[test]
fn no_room_for_a_part_or_for_sorting() {
    let scratch = Scratch::new();
    scratch.write("in.tsv", lines(60_000).concat());
    for (order, cause) in [("--block-size=4K", "/t: File too large"), ("--sort-by=k", "sorting: File too large")] {
        let arguments = [LINES[0], LINES[1], order, "--memory=16M", "in.tsv", "t"];
        assert_refused(&command(&scratch, "ulimit -f 200", &arguments).output().unwrap(), 1, &[cause]);
        assert_nothing_is_left(&scratch);
    }
}

#[test]
fn an_interrupt_removes_everything() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let scratch = Scratch::new();
        end_with(signal, under_way(&scratch));
        assert_nothing_is_left(&scratch);
    }
}

#[test]
fn what_a_kill_leaves_does_not_open_and_goes_with_the_next_import() {
    let scratch = Scratch::new();
    end_with(libc::SIGKILL, under_way(&scratch));
    let [left] = &staged(&scratch)[..] else { panic!("there should be one staging directory") };
    assert!(!scratch.path("t").exists());
    assert!([left.clone(), left.join("table"), left.join("table/CG0")].iter().all(|path| open(&[path], "").is_err()));
    scratch.write("in.tsv", "x\n");
    assert_eq!(imported(&scratch, "", &["in.tsv"]).1, "{\"c0\":\"x\"}\n");
    assert_nothing_is_left(&scratch);
}

#[test]
fn nothing_that_exists_is_replaced() {
    let scratch = Scratch::new();
    scratch.write("in.tsv", "x\n");
    scratch.write("file", "mine");
    fs::create_dir(scratch.path("empty")).unwrap();
    std::os::unix::fs::symlink("nowhere", scratch.path("link")).unwrap();
    let before = list(scratch.path(""));
    for name in ["file", "empty", "empty/", "link", "."] {
        assert_refused(&command(&scratch, "", &["in.tsv", name]).output().unwrap(), 1, &[name, "exists already"]);
    }
    assert_eq!((list(scratch.path("")), fs::read(scratch.path("file")).unwrap()), (before, b"mine".to_vec()));
}

#[test]
fn a_name_that_is_taken_meanwhile_is_not_replaced() {
    let scratch = Scratch::new();
    let first = under_way(&scratch);
    scratch.write("in.tsv", "x\n");
    // A second import to the same name must not sweep the first away.
    imported(&scratch, "", &["in.tsv"]);
    fs::create_dir(scratch.path("t")).unwrap();
    assert_refused(&first.wait_with_output().unwrap(), 1, &["exists already"]);
    assert_eq!((list(scratch.path("t")), staged(&scratch)), (vec![], vec![]));
}
