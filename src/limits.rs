//! Limits on size and nesting. `docs/reliability.md` states them for users.

/// Stored bytes of one row in one column group, or of one line or CSV record.
pub(crate) const ROW_BYTES: usize = 64 << 20;
/// Text rendered from one run of rows. Field names and escapes can make text far longer than its row.
pub(crate) const RENDERED_BYTES: usize = 512 << 20;
/// A table's data block, inflated. Zebra counts these bytes in 32 bits.
pub(crate) const BLOCK_BYTES: u64 = 2 << 30;
/// A TFile's index or other meta block, inflated, and a schema file.
pub(crate) const META_BYTES: usize = 64 << 20;
/// A TFile key. Hadoop cannot read a longer one.
pub(crate) const KEY_BYTES: usize = 65_536;
/// Levels of records, maps and collections, in a schema or a value.
pub(crate) const NESTING: usize = 100;
/// Columns of a table, or fields of a record.
pub(crate) const COLUMNS: usize = 100_000;
/// Different names of `NAME=VALUE` folders in one source.
pub(crate) const PARTITION_COLUMNS: usize = 1000;
/// Levels of `@option` directories.
pub(crate) const NESTED_VIEWS: usize = 64;
/// Splits in a plan.
pub(crate) const SPLITS: u64 = 1_000_000;
/// Parts of a table.
pub(crate) const PARTS: u64 = 1_000_000;
/// A YARN container's id or a log's name. Both were file names, which have at most 255 bytes.
pub(crate) const LOG_NAME_BYTES: usize = 1024;
/// Bytes of a big integer. Turning one into decimal takes more than linear time.
pub(crate) const BIG_INTEGER_BYTES: usize = 64 << 10;
