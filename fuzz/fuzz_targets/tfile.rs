#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("tfile", seeds::tfile), |data: &[u8]| {
    targets::tfile(data);
});
