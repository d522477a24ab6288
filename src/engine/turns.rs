//! Fair, time-sliced admission for scans.
//!
//! Each running scan holds inflated blocks and buffers, so only a few may run at once. Switching after every
//! piece would inflate the same blocks again and again, and running each scan to its end would make a quick
//! lookup wait for a slow one. So scans run in turns, in order of arrival.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// Long against the cost of inflating a scan's blocks again, short against a person's patience.
const SLICE: Duration = Duration::from_millis(100);
/// A turn held this long is stuck, most likely on a slow disk, and lets another start beside it.
const STUCK: Duration = Duration::from_secs(1);

pub(crate) struct Turns {
    width: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    tickets: u64,
    admitted: u64,
    /// When each running turn began, or last showed progress.
    running: Vec<(u64, Instant)>,
}

pub(crate) struct Turn<'a> {
    turns: &'a Turns,
    ticket: u64,
    since: Instant,
}

impl Turns {
    pub(crate) fn new(width: usize) -> Self {
        Self { width, state: Mutex::default(), changed: Condvar::new() }
    }

    pub(crate) fn wait(&self) -> Turn<'_> {
        let mut state = self.state.lock();
        let ticket = state.tickets;
        state.tickets += 1;
        loop {
            let moving = state.running.iter().filter(|(_, seen)| seen.elapsed() < STUCK).count();
            if state.admitted == ticket && moving < self.width && state.running.len() < 4 * self.width {
                break;
            }
            self.changed.wait_for(&mut state, STUCK / 4);
        }
        let since = Instant::now();
        state.admitted += 1;
        state.running.push((ticket, since));
        self.changed.notify_all();
        Turn { turns: self, ticket, since }
    }

    /// Whether a turn would be given at once.
    pub(crate) fn has_room(&self) -> bool {
        let state = self.state.lock();
        state.admitted == state.tickets && state.running.len() < self.width
    }
}

impl Turn<'_> {
    /// Notes progress, and says whether to step aside for someone who is waiting.
    pub(crate) fn is_over(&self) -> bool {
        let mut state = self.turns.state.lock();
        if let Some(running) = state.running.iter_mut().find(|(ticket, _)| *ticket == self.ticket) {
            running.1 = Instant::now();
        }
        state.admitted < state.tickets && self.since.elapsed() > SLICE
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.turns.state.lock().running.retain(|(ticket, _)| *ticket != self.ticket);
        self.turns.changed.notify_all();
    }
}
