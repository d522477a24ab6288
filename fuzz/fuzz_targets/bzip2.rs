#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("bzip2", seeds::bzip2), |data: &[u8]| {
    targets::bzip2(data);
});
