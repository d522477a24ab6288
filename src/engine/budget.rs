//! The memory budget, and every share of it.
//!
//! It has three fixed parts, so that no kind of use can starve another:
//!
//! | Part | Holds | In |
//! |---|---|---|
//! | blocks | inflated blocks, file indexes, decoder snapshots | the [block cache](super::block_cache) |
//! | scratch | buffers being filled, and idle ones awaiting reuse | [`Buffer`](super::Buffer) |
//! | text | a mount's rendered text, or an import's rows | [`KeptText`](super::KeptText) |
//!
//! Touching fresh memory costs about as much as rendering into it, so all three reuse what they free. Listed plans and
//! paused scans are rare, and each may take up to a quarter more.

use crate::sys::memory;

const MIB: usize = 1 << 20;
/// Below this, the parts are too small for one block and one rendered piece.
pub(crate) const SMALLEST_BUDGET: usize = 16 * MIB;
/// A piece, as it is read and as it is written.
const PIECE: usize = 2 * MIB;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub(crate) total: usize,
    pub(crate) blocks: usize,
    pub(crate) scratch: usize,
    pub(crate) text: usize,
    /// Threads that compute at once.
    pub(crate) threads: usize,
}

impl Budget {
    /// What is `None` follows from the machine. There are never more threads than have room for a piece each.
    pub(crate) fn new(total: Option<usize>, threads: Option<usize>) -> Self {
        let total = total.unwrap_or_else(|| (memory::usable() / 4).min(1024 * MIB)).max(SMALLEST_BUDGET);
        let (blocks, scratch) = ((total / 2).min((total / 4).max(64 * MIB)), total / 8);
        let threads = threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let threads = threads.clamp(1, (scratch / PIECE).max(2));
        Self { total, blocks, scratch, text: total - blocks - scratch, threads }
    }

    /// The inflated blocks that one scan may hold.
    pub(crate) fn blocks_per_scan(&self) -> usize {
        self.blocks / (self.blocks / (64 * MIB)).max(2)
    }

    /// The same, where each thread has a block of its own.
    pub(crate) fn blocks_per_thread(&self) -> usize {
        self.blocks / self.threads
    }

    /// The pages that a merge may hold of all its tables. Some of the next are loaded before these are done with.
    pub(crate) fn merged_pages(&self) -> usize {
        self.blocks / 2
    }

    /// What scans that have stepped aside for others may go on holding.
    pub(super) fn paused_scans(&self) -> usize {
        self.total / 4
    }

    /// The plans of a mount's nested views.
    pub(crate) fn plans(&self) -> usize {
        self.total / 4
    }

    /// The pieces that may be under way in one scan: enough that one worker can go on while another inflates a block.
    pub(super) fn pieces_in_flight(&self) -> usize {
        (8 * self.threads).min(self.scratch / PIECE).max(self.threads + 1)
    }

    /// The most that is rendered ahead of one sequential reader.
    pub(crate) fn read_ahead(&self) -> usize {
        (self.text / 6).min(32 * MIB)
    }

    /// The most text of small splits that is rendered before anyone has asked for them.
    pub(crate) fn prefetched_splits(&self) -> usize {
        (self.text / 4).min(8 * MIB)
    }

    /// The rows that an import's sort may hold.
    pub(crate) fn sorting(&self) -> usize {
        self.total / 8 * 3
    }

    /// The blocks that an import may be filling and compressing.
    pub(crate) fn open_blocks(&self) -> usize {
        self.total / 2
    }
}
