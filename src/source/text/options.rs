//! How the user has said that text is to be read.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charset {
    /// Even a UTF-16 byte order mark is data.
    Unchanged,
    Named(&'static encoding_rs::Encoding),
}

/// `None` leaves it to the table.
#[derive(Clone, Debug, Default)]
#[expect(clippy::option_option, reason = "a quote or escape is not given, given as none, or given as a byte")]
pub(crate) struct TextOptions {
    pub(crate) delimiter: Option<Vec<u8>>,
    pub(crate) quote: Option<Option<u8>>,
    pub(crate) escape: Option<Option<u8>>,
    pub(crate) null: Option<Vec<u8>>,
    pub(crate) ragged: bool,
    pub(crate) input_header: Option<bool>,
    pub(crate) skip_lines: Option<u64>,
    pub(crate) record_delimiter: Option<Vec<u8>>,
    pub(crate) encoding: Option<Charset>,
    /// The names in `--schema`, if that is given.
    pub(crate) declared_names: Vec<String>,
    /// Rows are not checked and `\x01` is not looked for, as a saved plan of version 1 expects.
    pub(crate) is_lenient: bool,
}

impl TextOptions {
    pub(super) fn has_header(&self) -> bool {
        self.input_header == Some(true)
    }
}
