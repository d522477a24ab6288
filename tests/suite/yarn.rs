//! YARN's aggregated logs.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::formats::{yarn_file, yarn_log};
use crate::support::mounted::{Mounted, attribute};
use crate::support::{Scratch, assert_refused, assert_same, data, list, run, run_within, succeeded};

#[test]
fn every_log_has_the_bytes_and_attributes_that_hadoop_read() {
    let expected: Value = serde_json::from_slice(&fs::read(data("yarn/expected.json")).unwrap()).unwrap();
    let mount = Mounted::new(&[data("yarn/application_1700000000000_0001")], "");
    let (mut repeats, mut paths) = (HashMap::new(), Vec::new());
    for (file, node) in expected.as_object().unwrap() {
        let host = file.rsplit('/').next().unwrap().split_inclusive("_8041").next().unwrap();
        for container in node["containers"].as_array().unwrap() {
            for log in container["logs"].as_array().unwrap() {
                let (id, name) = (container["id"].as_str().unwrap(), log["name"].as_str().unwrap());
                let count = *repeats.entry((id, name)).and_modify(|count| *count += 1).or_insert(1);
                let path =
                    mount.root.join(if count == 1 { format!("{id}.{name}") } else { format!("{id}~{count}.{name}") });
                assert_eq!(log["length"], path.metadata().unwrap().len());
                let sum = succeeded(Command::new("sha256sum").arg(&path).output().unwrap());
                assert_eq!(log["sha256"], str::from_utf8(&sum[..64]).unwrap());
                let found = ["container", "log", "node", "owner"].map(|name| attribute(&path, name).unwrap());
                assert_eq!(found, [id, name, host, node["owner"].as_str().unwrap()]);
                paths.push(path);
            }
        }
    }
    paths.sort();
    assert!(paths.len() > 10);
    assert_eq!(list(&mount.root), paths);
}

#[test]
fn a_name_never_becomes_a_path_or_hides_another() {
    let (long, longer) = ("é".repeat(120), format!("a{}", "é".repeat(120)));
    let names = ["../../x", "/x", "..", ".", "", "a\nb", "@header", "~2", "%", "x", "x", &long, &longer];
    let value = |id: &str| names.map(|name| yarn_log(name, format!("{id} {name}").as_bytes())).concat();
    let scratch = Scratch::new();
    let node = scratch.write("node_1", yarn_file("none", names.map(|id| (id, value(id))).to_vec()));
    let mount = Mounted::new(&[node], "");
    let logs = list(&mount.root);
    assert_eq!(logs.len(), names.len() * names.len());
    for path in logs {
        assert!(!path.file_name().unwrap().to_str().unwrap().starts_with(['.', '@']));
        let [id, name] = ["container", "log"].map(|name| attribute(&path, name).unwrap().replace(r"\n", "\n"));
        assert_eq!(fs::read_to_string(path).unwrap(), format!("{id} {name}"));
    }
}

#[test]
fn a_log_that_shrank_fails_and_spares_the_next_container() {
    let mut short = yarn_log("stdout", b"0123456789");
    short.truncate(short.len() - 3);
    let scratch = Scratch::new();
    let node = [scratch.write("node_1", yarn_file("gz", vec![("a", short), ("b", yarn_log("stdout", b"whole"))]))];
    assert_refused(&run("cat --split 0", &node), 1, &["node_1", "shorter than its stated 10 bytes"]);
    assert_eq!(succeeded(run("cat --split 2", &node)), b"whole");
}

#[test]
fn a_container_far_bigger_than_memory_is_streamed() {
    let lines: Vec<_> = (0..1100).map(|line| format!("{}{line}\n", "log ".repeat(25_000))).collect();
    let log = lines.concat().into_bytes();
    assert!(log.len() > 100 << 20);
    let scratch = Scratch::new();
    let node = scratch.write("node_1", yarn_file("gz", vec![("container_1", yarn_log("syslog", &log))]));
    assert_same(&succeeded(run_within(40, "cat", &[node])), &log, "syslog");
}
