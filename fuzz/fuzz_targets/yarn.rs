#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("yarn", seeds::yarn), |data: &[u8]| {
    targets::yarn(data);
});
