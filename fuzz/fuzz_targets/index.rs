#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("index", seeds::index), |data: &[u8]| {
    targets::index(data);
});
