//! System calls, and the few things that safe Rust cannot say. Every function here is safe to call.

#![expect(unsafe_code)]

pub(crate) mod files;
pub(crate) mod loan;
pub(crate) mod memory;
pub(crate) mod mounts;
pub(crate) mod process;
pub(crate) mod region;
pub(crate) mod signals;
pub(crate) mod syslog;
pub(crate) mod users;
