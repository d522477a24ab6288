#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("table", seeds::table), |data: &[u8]| {
    targets::table(data);
});
