//! Files: reading sources, who may read them, and writing new ones.

pub(crate) mod access;
pub(crate) mod file;
pub(crate) mod output_file;
pub(crate) mod store;
pub(crate) mod walk;
