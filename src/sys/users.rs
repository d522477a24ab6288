//! Users and groups.

use nix::unistd::{Group, User};

/// The user whom this process acts as.
pub(crate) fn current() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub(crate) fn user_id(name: &str) -> Option<u32> {
    Some(User::from_name(name).ok()??.uid.as_raw())
}

pub(crate) fn group_id(name: &str) -> Option<u32> {
    Some(Group::from_name(name).ok()??.gid.as_raw())
}
