//! A table is no more readable than its sources, unless `secure by` says so.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::*;
use crate::support::assert_refused;

/// The modes of the table, its schema, and each group's directory and files.
fn modes(table: &Path) -> String {
    let mode = |path: &Path| format!("{:o}", fs::metadata(path).unwrap().mode() & 0o777);
    let entry = |path: &PathBuf| {
        let mut inner: Vec<_> = if path.is_dir() { list(path).iter().map(|file| mode(file)).collect() } else { vec![] };
        inner.dedup();
        [vec![mode(path)], inner].concat().join("/")
    };
    [vec![mode(table)], list(table).iter().map(entry).collect()].concat().join(" ")
}

fn import_after(setup: &str, arguments: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in/a.tsv", "1\t2\n");
    scratch.write("in/b.tsv", "3\t4\n");
    let setup = format!("chmod 755 . in; chmod 644 in/*; {setup}");
    succeeded(command(&scratch, &setup, arguments).arg("t").output().unwrap());
    scratch
}

#[test]
fn the_strictest_source_decides() {
    for (setup, wanted) in [
        ("true", "755 644 755/644"),
        ("umask 027", "750 640 750/640"),
        ("chmod 640 in/b.tsv", "750 640 750/640"),
        ("chmod 600 in/b.tsv", "700 600 700/600"),
        ("chmod 700 in", "700 600 700/600"),
    ] {
        assert_eq!(modes(&import_after(setup, &["in"]).path("t")), wanted, "{setup}");
    }
    let redirected = import_after("chmod 600 in/a.tsv; exec <in/a.tsv", &["--schema=a,b", "--input-format=tsv", "-"]);
    assert_eq!(modes(&redirected.path("t")), "700 600 700/600");
}

#[test]
fn secure_by_narrows_or_widens_one_group() {
    for (setup, perm, wanted) in [
        ("true", 700, "755 644 700/600 755/644"),
        ("chmod 700 in", 750, "750 640 750/640 700/600"),
        ("chmod 700 in", 644, "755 644 755/644 700/600"),
    ] {
        let scratch = import_after(setup, &["--storage", &format!("[c0] secure by perm:{perm}"), "in"]);
        assert_eq!(modes(&scratch.path("t")), wanted, "{setup}, {perm}");
    }
}

#[test]
fn the_hint_of_a_source_table_does_not_widen_its_copy() {
    let scratch = import_after("true", &["--storage", "[c0] secure by perm:755", "in"]);
    succeeded(command(&scratch, "chmod 700 t", &["t", "copy"]).output().unwrap());
    assert_eq!(modes(&scratch.path("copy")), "700 600 700/600 700/600");
}

#[test]
fn owners_are_set_or_the_import_fails() {
    let scratch = Scratch::new();
    let user = fs::metadata(scratch.write("in.tsv", "1\t2\n")).unwrap().uid();
    let output = import(&scratch, &["--storage", "[c0] secure by gid:no_such_group", "in.tsv"]);
    assert_refused(&output, 2, &["CG0", "there is no group `no_such_group`"]);
    assert_nothing_is_left(&scratch);
    let output = import(&scratch, &["--storage", "[c0] secure by uid:daemon gid:daemon", "in.tsv"]);
    if user == 0 {
        succeeded(output);
        let owners = Command::new("stat").args(["-c", "%U:%G"]).arg(scratch.path("t/CG0/part-00000")).output();
        assert_eq!(succeeded(owners.unwrap()), b"daemon:daemon\n");
    } else {
        assert_refused(&output, 1, &["cannot give files to that user or group"]);
    }
}

#[test]
fn a_sort_key_is_not_copied_to_a_group_with_more_readers() {
    let hint = "[c0] as Open; [c1] as Secret secure by perm:700";
    let scratch = import_after("true", &["--storage", hint, "--sort-by", "c0", "in"]);
    std::fs::remove_dir_all(scratch.path("t")).unwrap();
    let output = import(&scratch, &["--storage", hint, "--sort-by", "c0,c1", "in"]);
    crate::support::assert_refused(&output, 2, &["--sort-by `c1`", "Open", "Secret"]);
    assert_nothing_is_left(&scratch);
}
