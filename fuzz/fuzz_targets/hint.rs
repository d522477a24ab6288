#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("hint", seeds::hint), |data: &[u8]| {
    targets::hint(data);
});
