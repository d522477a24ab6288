#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("plan", seeds::plan), |data: &[u8]| {
    targets::plan(data);
});
