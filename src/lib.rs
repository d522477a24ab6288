//! Reads Apache Pig's Zebra tables and delimited text as record-based splits.

mod access;
mod cache;
mod codec;
mod error;
mod file;
mod kv;
mod limits;
mod pool;
mod records;
mod render;
mod row;
mod simd;
mod split;
mod stats;
mod store;
mod text;
mod tfile;
mod verify;
mod view;
mod workers;
mod yarn;
mod zebra;

pub use error::{Error, ErrorKind, Result};
