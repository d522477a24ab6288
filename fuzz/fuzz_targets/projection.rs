#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("projection", seeds::projection), |data: &[u8]| {
    targets::projection(data);
});
