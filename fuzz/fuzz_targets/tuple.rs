#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("tuple", seeds::tuple), |data: &[u8]| {
    targets::tuple(data);
});
