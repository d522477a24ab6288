//! The filesystem, and the life of a mount.
//!
//! [`tree`] is the filesystem as plain methods, and [`adapter`] translates between it and FUSE.

mod adapter;
mod attributes;
mod daemon;
mod directories;
mod inode;
mod manifest;
mod mountpoint;
mod tree;
mod waiting;

pub(crate) use daemon::{Caller, Mount, detach};
pub(crate) use mountpoint::unmount;
