//! Inflating agrees with a second decoder, on sound streams and on damaged ones.

use fastrand::Rng;
use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::decompress_to_vec_zlib;

use crate::support::formats::{Block, TFile, blob};
use crate::support::{Scratch, assert_same, open, read_split};

/// Noise, runs, and copies from every distance that deflate can reach.
fn sample(dice: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = b"x".to_vec();
    while bytes.len() < len {
        let from = bytes.len() - dice.usize(1..=bytes.len().min(33_000));
        match dice.u8(..4) {
            0 => bytes.extend((0..dice.usize(..40)).map(|_| dice.u8(..))),
            1 => bytes.resize(bytes.len() + dice.usize(..300), dice.u8(..)),
            _ => bytes.extend_from_within(from..bytes.len().min(from + dice.usize(..300))),
        }
    }
    bytes.push(b'\n');
    bytes
}

fn damage(dice: &mut Rng, stream: &mut Vec<u8>) {
    let at = dice.usize(..stream.len());
    match dice.u8(..5) {
        0 => stream.truncate(at),
        1 => drop(stream.remove(at)),
        // Where the Huffman tables are.
        2 => stream[at % 40] ^= 1 << dice.u8(..8),
        _ => stream[at] ^= 1 << dice.u8(..8),
    }
}

/// Text is inflated as a stream, and a TFile's block in one call.
#[test]
fn both_ways_of_inflating_agree_with_miniz() {
    let (scratch, mut cases) = (Scratch::new(), Vec::new());
    for seed in 0..600 {
        let dice = &mut Rng::with_seed(seed);
        let len = if seed % 40 < 2 { 700_000 } else { dice.usize(100..9000) };
        let plain = sample(dice, len);
        let record = [blob(b""), blob(&plain)].concat();
        let mut stored = compress_to_vec_zlib(if seed % 2 == 0 { &plain } else { &record }, dice.u8(..10));
        if seed % 3 > 0 {
            damage(dice, &mut stored);
        }
        let theirs = decompress_to_vec_zlib(&stored).ok();
        cases.push(if seed % 2 == 0 {
            (scratch.write(&format!("{seed}.deflate"), stored), "", theirs)
        } else {
            let blocks = vec![Block { stored, raw: record.len() as i64, records: 1, last_key: Vec::new() }];
            let file = scratch.write(&format!("{seed}"), TFile { codec: "gz", blocks, ..TFile::default() }.bytes());
            let value = theirs.map(|record| [&record[record.len() - plain.len()..], b"\n"].concat());
            (file, "--columns value --format pig", value)
        });
    }
    assert!((300..=400).contains(&cases.iter().filter(|case| case.2.is_none()).count()));
    for (file, options, theirs) in cases {
        let name = file.to_str().unwrap();
        match (open(&[&file], options).and_then(|view| read_split(&view, 0)), theirs) {
            (Ok(ours), Some(theirs)) => assert_same(&ours, &theirs, name),
            (Err(error), None) => assert!(error.kind() == splitfs::ErrorKind::Data && error.to_string().contains(name)),
            (ours, _) => panic!("{name}: the decoders disagree; ours gave {:?}", ours.map(|bytes| bytes.len())),
        }
    }
}
