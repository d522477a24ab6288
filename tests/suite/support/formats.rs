//! Tiny writers of TFiles, table descriptions and YARN logs. They share no code with splitfs, and check nothing, so
//! that a test can also write what is wrong. The fuzz targets use this file too.

use std::fs;
use std::path::Path;

const MAGIC: &[u8] = b"\xD1\x11\xD3\x68\x91\xB5\xD7\xB6\x39\xDF\x41\x40\x92\xBA\xE1\x50";

/// A key and a value.
pub(crate) type Record = (Vec<u8>, Vec<u8>);

/// Readers must take any form of a number, so two of the five are enough.
pub(crate) fn vlong(value: i64) -> Vec<u8> {
    if (-32..128).contains(&value) { vec![value as u8] } else { [&[0x87], &value.to_be_bytes()[..]].concat() }
}

pub(crate) fn blob(bytes: &[u8]) -> Vec<u8> {
    [&vlong(bytes.len() as i64), bytes].concat()
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as i32).to_be_bytes(), bytes].concat()
}

pub(crate) fn compress(codec: &str, raw: &[u8]) -> Vec<u8> {
    let frame = |raw: &[u8]| {
        [&(raw.len() as i32).to_be_bytes()[..], &counted(&lzokay::compress::compress(raw).unwrap())].concat()
    };
    match codec {
        "gz" => miniz_oxide::deflate::compress_to_vec_zlib(raw, 1),
        "lzo" => raw.chunks(32 << 10).map(frame).collect::<Vec<_>>().concat(),
        _ => raw.to_vec(),
    }
}

/// A data block, and what the indexes say of it.
pub(crate) struct Block {
    pub(crate) stored: Vec<u8>,
    pub(crate) raw: i64,
    pub(crate) records: i64,
    pub(crate) last_key: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct TFile {
    pub(crate) codec: &'static str,
    pub(crate) sorted: bool,
    pub(crate) first_key: Vec<u8>,
    pub(crate) blocks: Vec<Block>,
    /// The content of `ColumnGroup.index`, for a `.meta`.
    pub(crate) part_index: Option<Vec<u8>>,
}

impl TFile {
    /// Blocks end once they have `block_size` raw bytes. Values are cut into chunks of a third of that.
    pub(crate) fn new(codec: &'static str, sorted: bool, block_size: usize, records: &[Record]) -> Self {
        let (mut blocks, mut raw, mut count) = (Vec::new(), Vec::new(), 0);
        for (at, (key, value)) in records.iter().enumerate() {
            raw.extend(blob(key));
            let mut rest = &value[..];
            while let Some((chunk, after)) = rest.split_at_checked(block_size / 3 + 1) {
                raw.extend(vlong(-(chunk.len() as i64)));
                raw.extend_from_slice(chunk);
                rest = after;
            }
            raw.extend(blob(rest));
            count += 1;
            if raw.len() >= block_size || at + 1 == records.len() {
                let (stored, last_key) = (compress(codec, &raw), key.clone());
                blocks.push(Block { stored, raw: raw.len() as i64, records: count, last_key });
                (raw, count) = (Vec::new(), 0);
            }
        }
        let first_key = records.first().map(|record| record.0.clone()).unwrap_or_default();
        Self { codec, sorted, first_key, blocks, part_index: None }
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut file = MAGIC.to_vec();
        let mut place = |stored: &[u8], raw: i64| {
            let region = [vlong(file.len() as i64), vlong(stored.len() as i64), vlong(raw)].concat();
            file.extend_from_slice(stored);
            region
        };
        let mut regions = [blob(self.codec.as_bytes()), vlong(self.blocks.len() as i64)].concat();
        let mut keys = if self.blocks.is_empty() { vec![0] } else { blob(&blob(&self.first_key)) };
        for block in &self.blocks {
            regions.extend(place(&block.stored, block.raw));
            keys.extend(blob(&[blob(&block.last_key), vlong(block.records)].concat()));
        }
        let records = vlong(self.blocks.iter().map(|block| block.records).sum());
        let meta = [vec![0, 1, 0, 0], records, blob(if self.sorted { b"memcmp" } else { b"" })].concat();
        let mut named = vec![("BCFile.index", regions), ("TFile.index", keys), ("TFile.meta", meta)];
        named.extend(self.part_index.clone().map(|index| ("ColumnGroup.index", index)));
        let mut index = vlong(named.len() as i64);
        for (name, raw) in named {
            index.extend(
                [blob(format!("data:{name}").as_bytes()), blob(b"none"), place(&raw, raw.len() as i64)].concat(),
            );
        }
        [&file, &index, &(file.len() as i64).to_be_bytes()[..], &[0, 1, 0, 0], MAGIC].concat()
    }
}

/// A `.meta` with this `ColumnGroup.index`.
pub(crate) fn meta_file(index: Vec<u8>) -> Vec<u8> {
    TFile { codec: "none", part_index: Some(index), ..TFile::default() }.bytes()
}

/// Writes a table. Each group is a physical schema and its parts, and is named as a hint without `as` would name it.
pub(crate) fn write_table(root: &Path, schema: &str, hint: &str, sort: Option<&str>, groups: &[(&str, Vec<TFile>)]) {
    let text = |text: &str| counted(text.as_bytes());
    let (comparator, sorted) = (text(sort.map_or("", |_| "memcmp")), vec![u8::from(sort.is_some())]);
    let mut table = [vec![0, 1, 0, 1], comparator.clone(), text(schema), text(hint), vec![groups.len() as u8]].concat();
    for (number, (columns, parts)) in groups.iter().enumerate() {
        let directory = root.join(format!("CG{number}"));
        fs::create_dir_all(&directory).unwrap();
        let (mut entries, mut listed, mut bytes, mut total) = (Vec::new(), 0, 0, 0);
        for (number, part) in parts.iter().enumerate() {
            let (name, file) = (format!("part-{number}"), part.bytes());
            fs::write(directory.join(&name), &file).unwrap();
            let Some(last) = part.blocks.last() else { continue };
            let rows = part.blocks.iter().map(|block| block.records).sum();
            entries.extend([blob(name.as_bytes()), vlong(rows), blob(&part.first_key), blob(&last.last_key)].concat());
            (listed, bytes, total) = (listed + 1, bytes + file.len() as i64, total + rows);
        }
        let index = [vlong(listed), entries, vlong(bytes), vlong(total)].concat();
        fs::write(directory.join(".meta"), meta_file(index)).unwrap();
        let description = [vec![0, 1, 0, 0], text(columns), sorted.clone(), comparator.clone()].concat();
        fs::write(directory.join(".schema"), description).unwrap();
        table.extend(text(columns));
    }
    table.extend([sorted.clone(), sorted, sort.map(text).unwrap_or_default()].concat());
    fs::write(root.join(".btschema"), table).unwrap();
}

fn utf(text: &str) -> Vec<u8> {
    [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat()
}

/// One log in a container's value.
pub(crate) fn yarn_log(name: &str, bytes: &[u8]) -> Vec<u8> {
    [&utf(name), &utf(&bytes.len().to_string()), bytes].concat()
}

/// A node's file, from each container's id and value.
pub(crate) fn yarn_file(codec: &'static str, containers: Vec<(&str, Vec<u8>)>) -> Vec<u8> {
    let head = [("VERSION", vec![0, 0, 0, 1]), ("APPLICATION_ACL", Vec::new()), ("APPLICATION_OWNER", utf("etl"))];
    let records: Vec<Record> = head.into_iter().chain(containers).map(|(key, value)| (utf(key), value)).collect();
    TFile::new(codec, false, 256 << 10, &records).bytes()
}
