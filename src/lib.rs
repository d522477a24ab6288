//! Reads Apache Pig's Zebra tables, TFiles, YARN logs and delimited text as record-based splits, with no JVM.
//!
//! This is the library under the `splitfs` command. A [`View`] is a table opened under some [`Options`], which are
//! the command's own. It has a plan of splits, and gives each one as [`Value`]s or as text.
//!
//! ```
//! use splitfs::{Options, Value, View};
//!
//! let options = Options::parse(["--columns", "url,status", "--splits", "4", "--format", "csv"])?;
//! let view = View::open(&["demo/weblog"], &options)?;
//!
//! // The plan.
//! assert_eq!(view.split_count(), 4);
//! assert_eq!(view.name(3), "split-00003.csv");
//! assert_eq!(view.row_count(3)?, Some(5000));
//!
//! // A split as values. They borrow from the block that they are stored in.
//! let mut found = 0;
//! view.scan(3, |row| found += u32::from(row[1] == Value::Int(200)))?;
//!
//! // The same split as text, rendered on every core.
//! let mut text = Vec::new();
//! view.write([3], &mut text)?;
//! assert_eq!(String::from_utf8_lossy(&text).matches(",200\n").count(), found as usize);
//! # Ok::<(), splitfs::Error>(())
//! ```
//!
//! Every failure is an [`Error`] that names the file and the cause. A read gives the right rows or fails.

#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports, reason = "the command uses the rest"))]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(fuzzing)]
pub mod fuzzing;

#[cfg(feature = "cli")]
mod cache;
mod codec;
mod engine;
mod error;
mod format;
#[cfg(feature = "cli")]
mod import;
mod io;
mod limits;
#[cfg(feature = "cli")]
mod mount;
mod output;
mod plan;
mod scan;
mod simd;
mod source;
mod sys;
mod value;
mod view;

pub use error::{Error, ErrorKind, Result};
pub use output::{BytesAs, Format};
pub use plan::Location;
pub use value::{Column, Entries, Items, Type, Value};
pub use view::{Options, View, set_memory_budget};
