#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("pig", seeds::pig), |data: &[u8]| {
    targets::pig(data);
});
