//! Containers, whatever their records mean.

pub(crate) mod tfile;
