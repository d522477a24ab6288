//! A source's own bytes, with no look at their rows.

use std::sync::Arc;

use super::{Encoder, SplitEncoder};
use crate::engine::Buffer;
use crate::error::Result;
use crate::plan::Split;
use crate::scan::AddedValues;
use crate::source::{Part, Piece, Scanner};

pub(super) struct Verbatim {
    pub(super) header: Vec<u8>,
    pub(super) scanner: Arc<dyn Scanner>,
}

impl Encoder for Verbatim {
    fn header(&self) -> &[u8] {
        &self.header
    }

    fn parts(&self, split: &Split) -> Result<Option<Vec<(Part, u64)>>> {
        self.scanner.raw().map_or(Ok(None), |raw| raw.parts(split))
    }

    fn start(self: Arc<Self>, _: &Split, _: &[AddedValues]) -> Result<Arc<dyn SplitEncoder>> {
        Ok(self)
    }
}

impl SplitEncoder for Verbatim {
    fn encode(&self, piece: Box<dyn Piece>) -> Result<Buffer> {
        piece.into_bytes()
    }
}
