//! Delimited text, as Pig, Hive, Spark, databases and spreadsheets write it: plain or compressed, and cut as Hadoop
//! cuts it.

mod cuts;
mod cutter;
mod decoding;
mod descriptor;
mod dialect;
mod evidence;
mod fields;
mod file;
mod file_header;
mod first_rows;
mod input;
mod open;
mod options;
mod pig_files;
pub(crate) mod pig_schema;
mod plan;
mod records;
mod scanner;
mod signature;
mod sniff;
mod source;
mod suspects;
mod syntax;
mod table;

use std::sync::Arc;

pub(crate) use self::input::Input;
pub(crate) use self::open::open_listing;
pub(crate) use self::options::{Charset, TextOptions};
pub(crate) use self::signature::FileStart;
pub(crate) use self::table::{Text, positions};
use super::kinds::SourceKind;

pub(super) const KIND: SourceKind = SourceKind {
    name: "text",
    description: "text",
    recognises: |start| start.refuse_binary().map(|()| true),
    open: |listing, options, _| Ok(Arc::new(open_listing(listing, options, None)?)),
    restore: |line| Ok(Arc::new(descriptor::restore(line)?)),
};
