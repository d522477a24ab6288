//! The man pages are made from the command line's definition, followed by the text in `man/extra`.
//!
//! After changing either, run `UPDATE_MAN=1 cargo test --test man`.

use std::collections::BTreeMap;
use std::fs;

use clap_mangen::Man;

/// The day on which the pages' text last changed.
const DATE: &str = "2027-01-02";

fn page(command: &clap::Command, name: &str) -> String {
    let source = format!("splitfs {}", env!("CARGO_PKG_VERSION"));
    let man = Man::new(command.clone()).title(name.to_uppercase()).date(DATE).source(source).manual("User Commands");
    let mut roff = Vec::new();
    man.render_title(&mut roff).unwrap();
    man.render_name_section(&mut roff).unwrap();
    man.render_synopsis_section(&mut roff).unwrap();
    let extra = |name: &str| fs::read_to_string(format!("man/extra/{name}.roff")).expect(name);
    let own = extra(name);
    let (description, rest) = own.split_at(own.find(".SH EXAMPLES").expect("every page has examples"));
    roff.extend(description.bytes());
    man.render_options_section(&mut roff).unwrap();
    if command.has_subcommands() {
        man.render_subcommands_section(&mut roff).unwrap();
    }
    tidy(&[&*String::from_utf8(roff).unwrap(), rest, &extra("common")].concat())
}

/// Takes out what `mandoc -Tlint` objects to: repeated preambles, empty lines, needless breaks and long lines.
fn tidy(roff: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    let is_preamble = |line: &str| line.contains(".ds Aq");
    for line in roff.lines().map(str::trim_end).filter(|line| !line.is_empty() && !is_preamble(line)) {
        let line = line.replace(r"\*(Aq", r"\(aq");
        if line == ".br" && lines.last().is_some_and(|last| last == ".br") {
            continue;
        }
        if line.starts_with(".RS") && lines.last().is_some_and(|last| last == ".br") {
            lines.pop();
        }
        let in_example =
            lines.iter().rfind(|line| [".EX", ".EE"].contains(&line.as_str())).is_some_and(|it| it == ".EX");
        let mut rest = line.as_str();
        let is_tag = lines.last().is_some_and(|last| last == ".TP");
        while rest.len() > 78 && !rest.starts_with('.') && !in_example && !is_tag {
            let breaks = rest.match_indices(' ').map(|(at, _)| at);
            let Some(at) = breaks.filter(|at| *at <= 78 && !rest[at + 1..].starts_with(['.', '\'', ' '])).max() else {
                break;
            };
            lines.push(rest[..at].to_owned());
            rest = &rest[at + 1..];
        }
        lines.push(rest.to_owned());
    }
    lines.join("\n") + "\n"
}

#[test]
fn the_man_pages_are_up_to_date() {
    let mut command = splitfs::cli::command().disable_help_subcommand(true);
    command.build();
    let pages: BTreeMap<String, String> = [&command]
        .into_iter()
        .chain(command.get_subcommands())
        .map(|command| (command, command.get_display_name().unwrap_or(command.get_name())))
        .map(|(command, name)| (format!("{name}.1"), page(command, name)))
        .collect();
    if std::env::var_os("UPDATE_MAN").is_some() {
        for (name, text) in &pages {
            fs::write(format!("man/{name}"), text).unwrap();
        }
    }
    let files = fs::read_dir("man").unwrap().map(|entry| entry.unwrap()).filter(|entry| entry.path().is_file());
    let mut names: Vec<String> = files.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    assert!(names.iter().eq(pages.keys()), "man/ should hold exactly {:?}", pages.keys());
    for (name, text) in pages {
        let stored = fs::read_to_string(format!("man/{name}")).unwrap();
        assert!(stored == text, "man/{name} is out of date; run UPDATE_MAN=1 cargo test --test man");
    }
}
