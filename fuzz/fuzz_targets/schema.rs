#![no_main]
use splitfs_fuzz::{scratch, seeds, targets};

libfuzzer_sys::fuzz_target!(init: scratch::start("schema", seeds::schema), |data: &[u8]| {
    targets::schema(data);
});
