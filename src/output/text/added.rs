//! The columns that splitfs adds before a row's own: shuffle key, row id and PIG-3952's tags.

use xxhash_rust::xxh3::xxh3_64;

use super::number;
use super::shape::Snippet;
use crate::codec::Position;
use crate::engine::Buffer;
use crate::plan::Location;
use crate::value::{Column, Type};

#[derive(Clone, Debug, Default)]
pub(crate) struct Added {
    /// The seed.
    pub(crate) shuffle_key: Option<String>,
    pub(crate) row_id: bool,
    pub(crate) tag_split: bool,
    pub(crate) tag_path: bool,
    pub(crate) tag_file: bool,
}

impl Added {
    pub(crate) fn any(&self) -> bool {
        self.shuffle_key.is_some() || self.row_id || self.has_tags()
    }

    pub(crate) fn has_tags(&self) -> bool {
        self.tag_split || self.tag_path || self.tag_file
    }

    /// `text_ids` says that row ids are places in text, not numbers.
    pub(crate) fn columns(&self, text_ids: bool) -> Vec<Column> {
        let all = [
            (self.shuffle_key.is_some(), "shuffle_key", Type::String),
            (self.row_id, "row_id", if text_ids { Type::String } else { Type::Long }),
            (self.tag_split, "split_info", Type::String),
            (self.tag_path, "INPUT_FILE_PATH", Type::String),
            (self.tag_file, "INPUT_FILE_NAME", Type::String),
        ];
        all.into_iter().filter(|(wanted, ..)| *wanted).map(|(_, name, ty)| Column::new(name, ty)).collect()
    }

    /// The values of the tag columns, for a segment of split number `split`.
    pub(super) fn tags(&self, location: &Location, split: usize) -> Vec<Vec<u8>> {
        let name = location.path.file_name().unwrap_or_default().as_encoded_bytes().to_vec();
        let all = [(self.tag_split, location.tag(split)), (self.tag_path, location.uri()), (self.tag_file, name)];
        all.into_iter().filter_map(|(wanted, tag)| wanted.then_some(tag)).collect()
    }
}

/// What goes before each row of one segment: fixed text, around the values that change.
pub(crate) struct Prefix {
    /// With `SEED#`.
    pub(super) before_key: Option<(Snippet, Snippet)>,
    pub(super) before_id: Option<Snippet>,
    pub(super) rest: Snippet,
    /// The number of the segment's file, if row ids are places in it.
    pub(super) file: Option<u64>,
}

impl Prefix {
    #[inline(always)]
    pub(super) fn write(&self, out: &mut Buffer, at: Position) {
        if let Some((before, seed)) = &self.before_key {
            before.write(out);
            // `SEED#ID` is written only to be hashed, and the key then takes its place. XXH3's own seed will not
            // do: for short input, one seed's keys are largely another's in a different order.
            let start = out.len();
            seed.write(out);
            self.write_id(out, at);
            let key = xxh3_64(&out[start..]);
            out.truncate(start);
            out.extend(&number::hex(key));
        }
        if let Some(before) = &self.before_id {
            before.write(out);
            self.write_id(out, at);
        }
        self.rest.write(out);
    }

    /// A row number in decimal; or 6 hex digits of file, `-`, and 18 of offset. In bzip2, the first 11 of those are
    /// the block and the last 7 the offset in it.
    #[inline(always)]
    fn write_id(&self, out: &mut Buffer, at: Position) {
        let Some(file) = self.file else { return number::integer(out, at.offset as i64) };
        let place = (u128::from(at.block) << 28) + u128::from(at.offset);
        let mut head = number::hex(file << 40 | ((place >> 64) as u64) << 28);
        head[6] = b'-';
        let window = out.window::<25>();
        window[..16].copy_from_slice(&head);
        window[9..].copy_from_slice(&number::hex(place as u64));
        out.advance(25);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prefix(seed: u64, file: Option<u64>, at: Position) -> String {
        let before_key = Some((Snippet::new(b""), Snippet::new(format!("{seed}#").as_bytes())));
        let prefix = Prefix { before_key, before_id: Some(Snippet::new(b" ")), rest: Snippet::new(b""), file };
        let mut out = Buffer::default();
        prefix.write(&mut out, at);
        String::from_utf8(out.to_vec()).unwrap()
    }

    /// Users rely on getting the same shuffle from every release. The values are from the reference C library.
    #[test]
    fn ids_and_shuffle_keys_are_pinned() {
        assert_eq!(prefix(0, None, Position::at(0)), "5daa1ceafbf1854c 0");
        assert_eq!(prefix(7, None, Position::at(19_999)), "8f8119286abda410 19999");
        assert_eq!(prefix(7, Some(2), Position::at(255)), "d79acadff4119561 000002-0000000000000000ff");
        assert_eq!(
            prefix(u64::MAX, Some(0), Position { block: 0xABC_0000_0001, offset: 5 }),
            "1b4516681c17f11b 000000-abc000000010000005"
        );
    }
}
