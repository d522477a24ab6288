//! Rows as the bytes of a file.

pub(crate) mod text;
