//! The columns that splitfs adds before a row's own: shuffle key, row id and PIG-3952's tags.

use xxhash_rust::xxh3::xxh3_64;

use crate::codec::Position;
use crate::engine::Buffer;
use crate::plan::Location;
use crate::value::{Column, Type, number};

/// Which of them are wanted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Added {
    /// The seed.
    pub(crate) shuffle_key: Option<String>,
    pub(crate) row_id: bool,
    pub(crate) tag_split: bool,
    pub(crate) tag_path: bool,
    pub(crate) tag_file: bool,
}

/// What they are made from, for the rows of one segment.
#[derive(Clone)]
pub(crate) struct AddedValues {
    pub(crate) ids: RowIds,
    pub(crate) tags: Vec<Vec<u8>>,
}

impl Added {
    pub(crate) fn any(&self) -> bool {
        self.shuffle_key.is_some() || self.row_id || self.has_tags()
    }

    pub(crate) fn has_tags(&self) -> bool {
        self.tag_split || self.tag_path || self.tag_file
    }

    pub(crate) fn columns(&self, row_id_type: Type) -> Vec<Column> {
        let all = [
            (self.shuffle_key.is_some(), "shuffle_key", Type::String),
            (self.row_id, "row_id", row_id_type),
            (self.tag_split, "split_info", Type::String),
            (self.tag_path, "INPUT_FILE_PATH", Type::String),
            (self.tag_file, "INPUT_FILE_NAME", Type::String),
        ];
        all.into_iter().filter(|(wanted, ..)| *wanted).map(|(_, name, ty)| Column::new(name, ty)).collect()
    }

    /// For a segment of split number `split`. Only tags need its `location`.
    pub(crate) fn values(&self, split: usize, location: Option<&Location>, file: Option<u64>) -> AddedValues {
        let mut tags = Vec::new();
        if let Some(location) = location {
            let name = location.path.file_name().unwrap_or_default().as_encoded_bytes().to_vec();
            let all = [(self.tag_split, location.tag(split)), (self.tag_path, location.uri()), (self.tag_file, name)];
            tags.extend(all.into_iter().filter_map(|(wanted, tag)| wanted.then_some(tag)));
        }
        let seed = self.shuffle_key.as_ref().map(|seed| format!("{seed}#").into_bytes()).unwrap_or_default();
        AddedValues { ids: RowIds { seed, file }, tags }
    }
}

/// Spells the ids and shuffle keys of the rows of one file.
#[derive(Clone)]
pub(crate) struct RowIds {
    /// `SEED#`
    seed: Vec<u8>,
    /// The number of the file, if ids are places in it.
    file: Option<u64>,
}

impl RowIds {
    pub(crate) const KEY_LEN: usize = 16;
    pub(crate) const PLACE_LEN: usize = 25;

    pub(crate) fn are_numbers(&self) -> bool {
        self.file.is_none()
    }

    /// A row number in decimal; or 6 hex digits of file, `-`, and 18 of offset. In bzip2, the first 11 of those are
    /// the block and the last 7 the offset in it.
    #[inline(always)]
    pub(crate) fn write_id(&self, out: &mut Buffer, at: Position) {
        let Some(file) = self.file else { return number::integer(out, at.offset as i64) };
        let place = (u128::from(at.block) << 28) + u128::from(at.offset);
        let mut head = number::hex(file << 40 | ((place >> 64) as u64) << 28);
        head[6] = b'-';
        let window = out.window::<{ Self::PLACE_LEN }>();
        window[..16].copy_from_slice(&head);
        window[9..].copy_from_slice(&number::hex(place as u64));
        out.advance(Self::PLACE_LEN);
    }

    /// `SEED#ID` is written only to be hashed, and the key then takes its place. XXH3's own seed will not do: for
    /// short input, one seed's keys are largely another's in a different order.
    #[inline(always)]
    pub(crate) fn write_shuffle_key(&self, out: &mut Buffer, at: Position) {
        let start = out.len();
        out.extend(&self.seed);
        self.write_id(out, at);
        let key = xxh3_64(&out[start..]);
        out.truncate(start);
        out.extend(&number::hex(key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_and_id(seed: u64, file: Option<u64>, at: Position) -> String {
        let ids = Added { shuffle_key: Some(seed.to_string()), ..Added::default() }.values(0, None, file).ids;
        let mut out = Buffer::default();
        ids.write_shuffle_key(&mut out, at);
        out.push(b' ');
        ids.write_id(&mut out, at);
        String::from_utf8(out.to_vec()).unwrap()
    }

    /// Users rely on getting the same shuffle from every release. The values are from the reference C library.
    #[test]
    fn ids_and_shuffle_keys_are_pinned() {
        assert_eq!(key_and_id(0, None, Position::at(0)), "5daa1ceafbf1854c 0");
        assert_eq!(key_and_id(7, None, Position::at(19_999)), "8f8119286abda410 19999");
        assert_eq!(key_and_id(7, Some(2), Position::at(255)), "d79acadff4119561 000002-0000000000000000ff");
        assert_eq!(
            key_and_id(u64::MAX, Some(0), Position { block: 0xABC_0000_0001, offset: 5 }),
            "1b4516681c17f11b 000000-abc000000010000005"
        );
    }
}
