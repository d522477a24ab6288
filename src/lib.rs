//! Reads Apache Pig's Zebra tables and delimited text as record-based splits.

mod codec;
mod error;
mod file;
mod limits;
mod pool;
mod render;
mod row;
mod simd;
mod split;
mod stats;
mod tfile;
mod workers;

pub use error::{Error, ErrorKind, Result};
