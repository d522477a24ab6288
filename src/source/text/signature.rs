//! What a file's name and first bytes say that it is: text, compressed text, or something that has no lines.

use std::path::Path;
use std::sync::Arc;

use crate::codec::{Decode, Inflate, Members, Plain};
use crate::engine::Buffer;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::io::file::SourceFile;

/// Enough for any signature. The longest is a tar header.
pub(super) const SIGNATURE_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Gzip,
    Deflate,
    Zstd,
    Bzip2,
}

/// The suffixes by which Hadoop chooses a codec, in any letter case.
const HADOOP_SUFFIXES: [(&str, Compression); 4] = [
    ("gz", Compression::Gzip),
    ("deflate", Compression::Deflate),
    ("zst", Compression::Zstd),
    ("bz2", Compression::Bzip2),
];

/// Other names for the same codecs. They say nothing about the rows inside.
const OTHER_SUFFIXES: [&str; 8] = ["gzip", "bgz", "bgzf", "zlib", "zz", "zstd", "bz", "bzip2"];

const UNSUPPORTED_SUFFIXES: [&str; 6] = ["snappy", "lz4", "lzo", "lzo_deflate", "br", "lzma"];

impl Compression {
    pub(super) fn name(self) -> &'static str {
        HADOOP_SUFFIXES.iter().find(|(_, compression)| *compression == self).map_or("none", |(suffix, _)| suffix)
    }

    pub(super) fn by_name(path: &Path) -> Self {
        let name = lower_name(path);
        let found = HADOOP_SUFFIXES.iter().find(|(suffix, _)| extension(&name) == *suffix);
        found.map_or(Self::None, |(_, compression)| *compression)
    }

    /// For the codecs whose magic is too long to start a text by chance.
    fn by_magic(start: &[u8]) -> Option<Self> {
        match start {
            [0x1F, 0x8B, 8, ..] => Some(Self::Gzip),
            // A frame of data, or a skippable one.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            // The marker of a block, or of the end of an empty stream.
            [b'B', b'Z', b'h', _, marker @ ..] if marker.starts_with(b"1AY&SY") => Some(Self::Bzip2),
            [b'B', b'Z', b'h', _, marker @ ..] if marker.starts_with(b"\x17rE8P\x90") => Some(Self::Bzip2),
            _ => None,
        }
    }
}

/// The first bytes of a file.
pub(crate) struct FileStart {
    pub(crate) file: Arc<SourceFile>,
    pub(crate) bytes: Vec<u8>,
}

impl FileStart {
    pub(crate) fn read(file: Arc<SourceFile>) -> Result<Self> {
        let bytes = file.read(0..file.len().min(SIGNATURE_BYTES as u64)).in_file(file.path())?.to_vec();
        Ok(Self { file, bytes })
    }

    /// The file's last 32 bytes.
    pub(crate) fn tail(&self) -> Result<Vec<u8>> {
        let len = self.file.len();
        Ok(self.file.read(len.saturating_sub(32)..len).in_file(self.file.path())?.to_vec())
    }

    pub(crate) fn is_compressed(&self) -> Result<bool> {
        Ok(self.compression()? != Compression::None)
    }

    /// The contents decide. A name counts only where they match no codec, so that damage is reported as damage.
    pub(super) fn compression(&self) -> Result<Compression> {
        if let Some(compression) = Compression::by_magic(&self.bytes) {
            return Ok(compression);
        }
        match Compression::by_name(self.file.path()) {
            Compression::None if self.is_zlib()? => Ok(Compression::Deflate),
            named => Ok(named),
        }
    }

    /// A zlib header is two bytes that text can start with, such as `x^`. So what follows must inflate.
    fn is_zlib(&self) -> Result<bool> {
        const PROOF: usize = 32 << 10;
        let [method, flags, ..] = self.bytes[..] else { return Ok(false) };
        if method & 0x8F != 8 || u16::from_be_bytes([method, flags]) % 31 != 0 {
            return Ok(false);
        }
        let mut decoder = Inflate::new(Plain::whole(&self.file), Members::OneZlib);
        match decoder.fill(&mut Buffer::default(), PROOF) {
            Ok(_) => Ok(true),
            // These two bytes, which nearly every writer uses, are not UTF-8. This is zlib, though damaged.
            Err(error) if error.kind() == ErrorKind::Data => Ok([method, flags] == [0x78, 0x9C]),
            Err(error) => Err(error).in_file(self.file.path()),
        }
    }

    /// Fails for files that would come out as garbage if they were read as lines.
    pub(crate) fn refuse_binary(&self) -> Result<()> {
        let name = lower_name(self.file.path());
        let extension = extension(&name);
        let refusal = match self.bytes.as_slice() {
            [b'P', b'A', b'R', b'1', ..] if extension == "parquet" || self.tail()?.ends_with(b"PAR1") => {
                Some(other_format("Parquet"))
            }
            [b'O', b'R', b'C', ..]
                if extension == "orc" || matches!(self.tail()?[..], [.., b'O', b'R', b'C', 14..=255]) =>
            {
                Some(other_format("ORC"))
            }
            start if Compression::by_magic(start).is_some() => None,
            start => {
                let by_name = || UNSUPPORTED_SUFFIXES.contains(&extension).then(|| unsupported_codec(extension));
                refusal(start).or_else(by_name)
            }
        };
        refusal.map_or(Ok(()), Err).in_file(self.file.path())
    }

    /// Whether this is the list of parts that Redshift or AWS Data Pipeline writes beside them.
    pub(crate) fn is_manifest(&self) -> bool {
        let json: Vec<u8> = self.bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
        let lists_parts = contains(&json, br#""entries":[{"url":"#) || json.starts_with(br#"{"entries":[]"#);
        json.starts_with(b"{") && lists_parts && lower_name(self.file.path()).contains("manifest")
    }

    /// Whether this looks like the manifest of another exporter, such as Athena, S3 Inventory or DynamoDB.
    pub(crate) fn may_be_manifest(&self) -> bool {
        const KEYS: [&[u8]; 6] = [
            br#""entries""#,
            br#""sourceBucket""#,
            br#""dataFileS3Key""#,
            br#""exportArn""#,
            br#""assemblyId""#,
            br#""fileLocations""#,
        ];
        const SCHEMES: [&[u8]; 6] = [b"s3://", b"s3a://", b"gs://", b"hdfs://", b"abfss://", b"file:/"];
        let start = self.bytes.trim_ascii_start();
        let first_line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let is_json = start.starts_with(b"{") && KEYS.iter().any(|key| contains(start, key));
        let is_list = SCHEMES.iter().any(|scheme| start.starts_with(scheme))
            && !first_line.iter().any(|byte| b",\t".contains(byte));
        (is_json || is_list) && lower_name(self.file.path()).contains("manifest")
    }
}

/// Fails if what a compressed file holds, which starts with `start`, is not text.
pub(super) fn refuse_contents(start: &[u8]) -> Result<()> {
    if Compression::by_magic(start).is_some() {
        return Err(Error::data("it is compressed twice, or came compressed on standard input; decompress it first"));
    }
    refusal(start).map_or(Ok(()), Err)
}

fn refusal(start: &[u8]) -> Option<Error> {
    Some(match start {
        [b'O', b'b', b'j', 1, ..] => other_format("Avro"),
        [b'S', b'E', b'Q', 1..=6, ..] => other_format("a Hadoop SequenceFile"),
        [b'R', b'C', b'F', 1, ..] => other_format("an RCFile"),
        [b'P', b'A', b'R', b'1', 0x15, ..] => other_format("Parquet"),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
            other_format("a ZIP archive, or a spreadsheet that has not been saved as CSV")
        }
        [0xD0, 0xCF, 0x11, 0xE0, ..] => other_format("a spreadsheet or document that has not been saved as CSV"),
        [b'7', b'z', 0xBC, 0xAF, ..] => archive("a 7z"),
        [b'R', b'a', b'r', b'!', 0x1A, 7, ..] => archive("a RAR"),
        _ if start.starts_with(b"!<arch>\n") => archive("an ar"),
        _ if is_cpio(start) => archive("a cpio"),
        _ if is_tar(start) => archive("a tar"),
        [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => unsupported_codec("xz"),
        [0x04, 0x22, 0x4D, 0x18, ..] | [0x02, 0x21, 0x4C, 0x18, ..] => unsupported_codec("lz4"),
        [0x89, b'L', b'Z', b'O', ..] => unsupported_codec("lzo"),
        [0xFF, 6, 0, 0, b's', b'N', b'a', b'P', ..] | [0x82, b'S', b'N', b'A', b'P', ..] => unsupported_codec("snappy"),
        [b'L', b'Z', b'I', b'P', 1, ..] => unsupported_codec("lzip"),
        [0x1F, 0x9D, ..] => unsupported_codec(".Z"),
        _ if is_lzma(start) => unsupported_codec("lzma"),
        _ => return None,
    })
}

fn other_format(format: &str) -> Error {
    Error::data(format_args!("this is {format}, which splitfs does not read"))
}

fn archive(kind: &str) -> Error {
    Error::data(format_args!("this is {kind} archive; unpack it, and read the files in it"))
}

fn unsupported_codec(codec: &str) -> Error {
    Error::data(format_args!(
        "{codec} compression is not supported; decompress it, or recompress it as .gz, .zst or .bz2"
    ))
}

/// The oldest tar headers have no magic, but every one has a checksum: the sum of its bytes, in octal.
fn is_tar(start: &[u8]) -> bool {
    let Some(header) = start.first_chunk::<512>() else { return false };
    let (field, sum) = (&header[148..156], |bytes: &[u8]| bytes.iter().map(|byte| u32::from(*byte)).sum::<u32>());
    let stored =
        str::from_utf8(field).ok().and_then(|text| u32::from_str_radix(text.trim_matches([' ', '\0']), 8).ok());
    header.contains(&0) && stored == Some(sum(header) - sum(field) + sum(b"        "))
}

/// Its header is a magic and then digits: 76 in all in the old portable format, and 110 in the new.
fn is_cpio(start: &[u8]) -> bool {
    let has_magic = [b"070701", b"070702", b"070707"].iter().any(|magic| start.starts_with(*magic));
    has_magic && start.get(..76).is_some_and(|header| header.iter().all(u8::is_ascii_hexdigit)) && start.contains(&0)
}

/// There is no magic: a byte of parameters, a dictionary size that is a round number, the length or -1, and a zero.
fn is_lzma(start: &[u8]) -> bool {
    let Some(header) = start.first_chunk::<14>() else { return false };
    let dictionary = u32::from_le_bytes([header[1], header[2], header[3], header[4]]);
    let is_round = dictionary >= 4096 && (dictionary >> dictionary.trailing_zeros()) <= 3;
    let has_length = header[5..13] == [0xFF; 8] || header[10..13] == [0; 3];
    header[0] < 225 && is_round && has_length && header[13] == 0
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(bytes, part).is_some()
}

fn extension(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}

fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// The suffix that raw splits take for text with this extension.
pub(super) fn format_suffix(extension: &str) -> &'static str {
    match extension {
        "csv" => "csv",
        "tsv" => "tsv",
        "jsonl" | "ndjson" => "jsonl",
        _ => "txt",
    }
}

/// The same for a file, whose name may end in that of a codec.
pub(super) fn format_suffix_of(path: &Path) -> &'static str {
    let name = lower_name(path);
    let (stem, last) = name.rsplit_once('.').unwrap_or_default();
    let is_codec = OTHER_SUFFIXES.contains(&last) || Compression::by_name(path) != Compression::None;
    format_suffix(if is_codec { extension(stem) } else { last })
}

/// Whether the name has `.csv` or `.tsv` in it, or is one that Hadoop, Spark, Hive or Redshift gives a part.
pub(super) fn is_named_like_a_table(path: &Path) -> bool {
    let name = lower_name(path);
    let digits = name.bytes().take_while(u8::is_ascii_digit).count();
    let is_hive_part = digits == 6 && name[digits..].strip_prefix('_').is_some_and(starts_with_digit);
    let is_hadoop_part =
        ["part-", "part-m-", "part-r-"].iter().any(|start| name.strip_prefix(start).is_some_and(starts_with_digit));
    let is_redshift_part = name.split_once("_part_").is_some_and(|(_, number)| starts_with_digit(number));
    name.contains(".csv") || name.contains(".tsv") || is_hive_part || is_hadoop_part || is_redshift_part
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_tables() {
        let is_table = |name: &&str| is_named_like_a_table(Path::new(name));
        let tables = ["part-00000", "part-m-00001.gz", "000000_0", "s0000_part_00", "A.CSV.20140101", "x.tsv.bgz"];
        assert!(tables.iter().all(is_table));
        assert!(!["party.txt", "part-two.md", "20140101_1.log", "app.log", "csv.c"].iter().any(is_table));
    }

    #[test]
    fn a_codec_does_not_hide_the_format() {
        let names = ["a.csv.gz", "A.TSV.BGZ", "a.ndjson.zstd", "a.csv.old", "csv.gz", "csv"];
        assert_eq!(names.map(|name| format_suffix_of(Path::new(name))), ["csv", "tsv", "jsonl", "txt", "txt", "txt"]);
    }
}
