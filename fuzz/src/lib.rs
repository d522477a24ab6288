//! Fuzz targets for every parser in splitfs. Run them with `scripts/fuzz`.
//!
//! A finding is a panic, a hang, too much memory, an error of the kind `Internal`, or two ways of reading that give
//! different bytes.

#[path = "../../tests/suite/support/formats.rs"]
mod formats;
pub mod scratch;
pub mod seeds;
pub mod targets;
