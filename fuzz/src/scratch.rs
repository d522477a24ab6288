//! The directory that a target works in. `scripts/fuzz` makes it, with a copy of `tests/data` as `data`.

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Moves to the directory, and adds the target's seeds to its corpus.
pub fn start(target: &str, seeds: fn() -> Vec<Vec<u8>>) {
    env::set_current_dir(env::var_os("SPLITFS_FUZZ_SCRATCH").expect("run this through scripts/fuzz")).unwrap();
    assert!(splitfs::set_memory_budget(16 << 20));
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

pub(crate) fn write<'a>(path: &'a str, bytes: &[u8]) -> &'a str {
    fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
    path
}

/// The entries of a directory, sorted.
pub(crate) fn list(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

// splitfs waits for a clock tick before it reads a file that was just written, which would allow under a hundred
// runs a second. These take the place of the C library's functions, so that it does not.
#[unsafe(no_mangle)]
extern "C" fn nanosleep() -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn clock_nanosleep() -> c_int {
    0
}
