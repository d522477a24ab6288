//! The one merge: which of several sorted lanes has the least key. The earlier lane wins a tie.

use std::cmp::Ordering;

/// How much of a key its prefix holds.
const PREFIX: usize = 15;

/// A key's first bytes, padded with zeros, and then its length up to one more. That settles most comparisons.
#[inline(always)]
pub(crate) fn key_prefix(key: &[u8]) -> u128 {
    let (mut bytes, len) = ([0; 16], key.len().min(PREFIX));
    bytes[..len].copy_from_slice(&key[..len]);
    u128::from_be_bytes(bytes) | key.len().min(PREFIX + 1) as u128
}

#[derive(Clone, Copy)]
struct NextKey {
    prefix: u128,
    lane: usize,
}

impl NextKey {
    fn is_long(self) -> bool {
        usize::from(self.prefix as u8) > PREFIX
    }
}

#[derive(Default)]
pub(crate) struct KeyHeap {
    heap: Vec<NextKey>,
    /// By lane: what follows the prefix of a long key.
    rests: Vec<Vec<u8>>,
}

impl KeyHeap {
    pub(crate) fn len(&self) -> usize {
        self.heap.len()
    }

    /// The lane whose key is due.
    #[inline(always)]
    pub(crate) fn first(&self) -> Option<usize> {
        self.heap.first().map(|next| next.lane)
    }

    /// Adds a lane that is not in it.
    pub(crate) fn push(&mut self, lane: usize, key: &[u8]) {
        if self.rests.len() <= lane {
            self.rests.resize(lane + 1, Vec::new());
        }
        key.get(PREFIX..).unwrap_or_default().clone_into(&mut self.rests[lane]);
        let mut at = self.heap.len();
        self.heap.push(NextKey { prefix: key_prefix(key), lane });
        while at > 0 && self.precedes(at, (at - 1) / 2) {
            self.heap.swap(at, (at - 1) / 2);
            at = (at - 1) / 2;
        }
    }

    /// Gives the first lane its next key. Returns false if that is below the one that it had.
    #[inline(always)]
    pub(crate) fn advance(&mut self, key: &[u8]) -> bool {
        let old = self.heap[0];
        let new = NextKey { prefix: key_prefix(key), ..old };
        let mut is_in_order = old.prefix <= new.prefix;
        if new.is_long() {
            let rest = &mut self.rests[new.lane];
            is_in_order &= old.prefix != new.prefix || rest[..] <= key[PREFIX..];
            key[PREFIX..].clone_into(rest);
        }
        self.heap[0] = new;
        self.sift_down();
        is_in_order
    }

    /// Removes the first lane.
    pub(crate) fn pop(&mut self) {
        self.heap.swap_remove(0);
        self.sift_down();
    }

    #[inline(always)]
    fn precedes(&self, a: usize, b: usize) -> bool {
        let (a, b) = (self.heap[a], self.heap[b]);
        let rests = || if a.is_long() { self.rests[a.lane].cmp(&self.rests[b.lane]) } else { Ordering::Equal };
        a.prefix.cmp(&b.prefix).then_with(rests).then(a.lane.cmp(&b.lane)).is_lt()
    }

    #[inline(always)]
    fn sift_down(&mut self) {
        let mut at = 0;
        while 2 * at + 1 < self.heap.len() {
            let left = 2 * at + 1;
            let child = left + usize::from(left + 1 < self.heap.len() && self.precedes(left + 1, left));
            if self.precedes(at, child) {
                break;
            }
            self.heap.swap(at, child);
            at = child;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_merges_as_a_stable_sort_does() {
        let mut dice = fastrand::Rng::with_seed(1);
        let mut key = || [vec![0; dice.usize(13..17)], vec![dice.u8(..2); dice.usize(..3)]].concat();
        let mut lanes: Vec<Vec<Vec<u8>>> = (0..20).map(|_| (0..30).map(|_| key()).collect()).collect();
        let mut wanted: Vec<_> =
            (0..20).flat_map(|lane| lanes[lane].iter().map(move |key| (key.clone(), lane))).collect();
        wanted.sort();
        let (mut heap, mut merged) = (KeyHeap::default(), Vec::new());
        for (lane, keys) in lanes.iter_mut().enumerate() {
            keys.sort();
            heap.push(lane, &keys[0]);
        }
        while let Some(lane) = heap.first() {
            merged.push((lanes[lane].remove(0), lane));
            match lanes[lane].first() {
                Some(key) => assert!(heap.advance(key)),
                None => heap.pop(),
            }
        }
        assert_eq!(merged, wanted);
    }

    #[test]
    fn a_key_that_falls_is_noticed_at_any_length() {
        for start in ["", "the same for fifteen bytes"] {
            let mut heap = KeyHeap::default();
            heap.push(0, format!("{start}b").as_bytes());
            assert!(!heap.advance(format!("{start}a").as_bytes()));
        }
    }
}
