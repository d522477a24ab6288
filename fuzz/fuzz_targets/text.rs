#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("text", seeds::text), |data: &[u8]| {
    targets::text(data);
});
