//! System calls.

pub(crate) mod mounts;
