//! Delimited text, as Pig, Hive, Spark, databases and spreadsheets write it: plain or compressed, and cut as Hadoop
//! cuts it.

mod cuts;
mod cutter;
mod decoding;
mod descriptor;
mod dialect;
mod evidence;
mod file;
mod file_header;
mod first_rows;
mod input;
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

pub(crate) use self::descriptor::restore;
pub(crate) use self::input::{Input, Recognition};
pub(crate) use self::options::{Charset, TextOptions};
pub(crate) use self::signature::FileStart;
pub(crate) use self::table::Text;

pub(crate) const KIND: &str = "text";
