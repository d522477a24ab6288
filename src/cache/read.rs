//! One read of a split, while its parts come together.

use std::io::IoSlice;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{CachedView, abandoned};
use crate::engine::KeptText;
use crate::error::Result;

/// Takes the bytes of a read.
pub(crate) type Reply = Box<dyn FnOnce(Result<&[IoSlice<'_>]>) + Send>;

pub(super) struct Wanted {
    /// Within `text`.
    pub(super) bytes: Range<usize>,
    pub(super) text: Option<Result<Arc<KeptText>>>,
}

/// It replies when the last of those who owe it a part lets go of it.
pub(super) struct Read {
    pub(super) view: Arc<CachedView>,
    /// What is wanted of the header.
    pub(super) header: Range<usize>,
    /// The number of the first of `parts` in the layout.
    pub(super) first: usize,
    pub(super) parts: Mutex<Vec<Wanted>>,
    pub(super) reply: Mutex<Option<Reply>>,
}

impl Read {
    pub(super) fn receive(&self, part: usize, text: Result<Arc<KeptText>>) {
        self.parts.lock()[part - self.first].text = Some(text);
    }
}

impl Drop for Read {
    fn drop(&mut self) {
        let Some(reply) = self.reply.get_mut().take() else { return };
        let mut slices = vec![IoSlice::new(&self.view.view.header()[self.header.clone()])];
        for Wanted { bytes, text } in self.parts.get_mut().iter() {
            match text {
                Some(Ok(text)) => text.add_slices(bytes, &mut slices),
                Some(Err(error)) => return reply(Err(error.clone())),
                None => return reply(Err(abandoned())),
            }
        }
        // One `writev` takes only so many slices, and a read can span thousands of tiny files.
        if slices.len() > 512 {
            let joined: Vec<u8> = slices.iter().flat_map(|slice| slice.iter().copied()).collect();
            return reply(Ok(&[IoSlice::new(&joined)]));
        }
        reply(Ok(&slices));
    }
}
