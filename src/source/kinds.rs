//! The one list of the kinds of source.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::text::FileStart;
use super::{Listing, OnFault, ReadOptions, Table, text, tfile, yarn, zebra};
use crate::engine::Engine;
use crate::error::Result;
use crate::plan::Segment;

pub(crate) struct SourceKind {
    /// As in `--kind`.
    pub(crate) name: &'static str,
    /// As in a sentence.
    pub(crate) description: &'static str,
    /// Whether a file is of this kind. It fails for one that no later kind should be given.
    pub(super) recognises: fn(&FileStart) -> Result<bool>,
    pub(super) open: fn(&Listing, &ReadOptions, OnFault<'_>) -> Result<Arc<dyn Table>>,
    /// Opens what [`Table::descriptor`] described.
    pub(crate) restore: fn(Restoring<'_>) -> Result<Arc<dyn Table>>,
}

/// A line of a saved plan.
pub(crate) struct Restoring<'a> {
    pub(crate) engine: &'a Arc<Engine>,
    pub(crate) descriptor: serde_json::Value,
    pub(crate) segments: &'a [Segment],
    pub(crate) options: &'a ReadOptions,
    /// Whether the view will start with the names of the columns.
    pub(crate) shows_header: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Kind(&'static SourceKind);

impl Kind {
    pub(crate) const ZEBRA: Self = Self(&zebra::KIND);
    pub(crate) const YARN: Self = Self(&yarn::KIND);
    pub(crate) const TFILE: Self = Self(&tfile::KIND);
    pub(crate) const TEXT: Self = Self(&text::KIND);

    /// A file is of the first kind that recognises it.
    pub(crate) const ALL: &[Self] = &[Self::ZEBRA, Self::YARN, Self::TFILE, Self::TEXT];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name.eq_ignore_ascii_case(name))
    }
}

impl Deref for Kind {
    type Target = SourceKind;

    fn deref(&self) -> &SourceKind {
        self.0
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kind {}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::named(&name).ok_or_else(|| serde::de::Error::custom(format_args!("there is no kind `{name}`")))
    }
}
