//! The forms in which mount(8), fstab and systemd ask for a mount.

use std::ffi::OsString;
use std::path::Path;

use crate::error::{Error, Result};

/// Options that are for mount(8) or systemd, or that make no difference to a read-only mount of plain files.
const IGNORED: [&str; 29] = [
    "",
    "defaults",
    "ro",
    "rw",
    "auto",
    "noauto",
    "nofail",
    "_netdev",
    "user",
    "users",
    "nouser",
    "owner",
    "group",
    "dev",
    "nodev",
    "suid",
    "nosuid",
    "exec",
    "noexec",
    "atime",
    "noatime",
    "relatime",
    "norelatime",
    "strictatime",
    "nodiratime",
    "async",
    "sync",
    "default_permissions",
    "comment",
];

/// `mount -t fuse.splitfs` runs `splitfs SOURCE MOUNTPOINT -o LIST`. This makes a `mount` command of that.
pub(super) fn as_command(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let is_helper = arguments
        .first()
        .and_then(|program| Path::new(program).file_name())
        .is_some_and(|name| name == "mount.fuse.splitfs");
    let is_path = |argument: &OsString| {
        !argument.as_encoded_bytes().starts_with(b"-") && super::command().find_subcommand(argument).is_none()
    };
    if is_helper || arguments.get(3).is_some_and(|option| option == "-o") && is_path(&arguments[1]) {
        // A helper is also told not to update mtab, or to be sloppy.
        arguments.retain(|argument| argument != "-n" && argument != "-s");
        arguments.insert(1, "mount".into());
    }
    arguments
}

/// Cuts a list at its commas, except those inside double quotes or written as `\,`.
fn entries(list: &str) -> Vec<String> {
    let (mut entries, mut quoted, mut chars) = (vec![String::new()], false, list.chars().peekable());
    while let Some(c) = chars.next() {
        let last = entries.len() - 1;
        match c {
            '\\' => entries[last].push(chars.next_if(|next| matches!(next, ',' | '"')).unwrap_or('\\')),
            '"' => quoted = !quoted,
            ',' if !quoted => entries.push(String::new()),
            c => entries[last].push(c),
        }
    }
    entries
}

/// The command-line options that a `-o` list stands for. Repeats of `columns` add up.
pub(super) fn expand(list: &str) -> Result<Vec<OsString>> {
    let command = super::command();
    let known: Vec<&str> = command
        .find_subcommand("mount")
        .into_iter()
        .flat_map(clap::Command::get_arguments)
        .filter_map(clap::Arg::get_long)
        .collect();
    let (mut options, mut columns) = (Vec::new(), Vec::new());
    for entry in entries(list) {
        let (written, value) =
            entry.split_once('=').map_or((entry.as_str(), None), |(name, value)| (name, Some(value)));
        let name = written.replace('_', "-");
        match value {
            _ if IGNORED.contains(&written) || name.to_ascii_lowercase().starts_with("x-") => {}
            Some(value) if name == "columns" => columns.push(value.to_owned()),
            _ if !known.contains(&name.as_str()) && !name.starts_with("tag") => {
                let advice = if columns.is_empty() { "" } else { "; a list of columns is written columns=a,columns=b" };
                return Err(Error::usage(format_args!("-o: there is no option `{written}`{advice}")));
            }
            Some(value) => options.push(format!("--{name}={value}")),
            None => options.push(format!("--{name}")),
        }
    }
    options.extend((!columns.is_empty()).then(|| format!("--columns={}", columns.join(","))));
    Ok(options.into_iter().map(Into::into).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_become_options() {
        let list =
            r#"rw,allow_other,columns=a,x-systemd.automount,columns="b,c",split-size=1M,delimiter=\,,null=\N,dev"#;
        assert_eq!(
            expand(list).unwrap(),
            ["--allow-other", "--split-size=1M", "--delimiter=,", r"--null=\N", "--columns=a,b,c"]
        );
        assert!(expand("columns=url,status").unwrap_err().to_string().contains("columns=a,columns=b"));
    }
}
