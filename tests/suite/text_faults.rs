//! Mistakes that readers and splitters of text are known to make, each with its right result.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use fastrand::Rng;

use crate::support::mounted::Mounted;
use crate::support::{
    BINARY, Scratch, assert_refused, assert_same, json_lines, list, open, pack, read_split, run, splits, succeeded,
    text,
};

/// `stored` gives `wanted` at every split size.
#[track_caller]
pub(crate) fn gives(name: &str, stored: impl AsRef<[u8]>, options: &str, wanted: &str) {
    let scratch = Scratch::new();
    let file = scratch.write(name, &stored);
    for size in 1..=stored.as_ref().len().min(70) {
        assert_eq!(text(&file, &format!("{options} --split-size {size}")), wanted, "split size {size}");
    }
}

fn strings(splits: Vec<Vec<u8>>) -> Vec<String> {
    splits.into_iter().map(|split| String::from_utf8(split).unwrap()).collect()
}

const NAMED: &str = "--input-header --format jsonl";

#[test]
fn a_bom_is_not_part_of_the_first_name() {
    gives("t.csv", "\u{feff}\"code\",n\r\nA,1\r\n", NAMED, "{\"code\":\"A\",\"n\":\"1\"}\n");
}

#[test]
fn every_member_and_stream_is_read() {
    for codec in ["gz", "bz2", "zst"] {
        let stored = ["1\ta\n2", "\tb\r", "", "\n3\tc"].map(|part| pack(codec, part.as_bytes())).concat();
        gives(&format!("t.{codec}"), stored, "--format csv", "1,a\n2,b\n3,c\n");
    }
}

#[test]
fn a_crlf_at_the_end_of_a_buffer_is_one_line_end() {
    let scratch = Scratch::new();
    for edge in [4096, 8192] {
        let first = "x".repeat(edge - 1);
        let file = scratch.write("t", format!("{first}\r\nnext\r\n{first}\r\n"));
        for size in edge - 1..edge + 3 {
            assert_eq!(text(&file, &format!("--format tsv --split-size {size}")), format!("{first}\nnext\n{first}\n"));
        }
    }
}

#[test]
fn a_row_on_the_edge_of_a_range_is_in_one_split() {
    let scratch = Scratch::new();
    let file = [scratch.write("t", "a,1\nb,2\nc,3\nd,4\n")];
    let cut = |size: u8| strings(splits(&file, &format!("--split-size {size}")));
    assert_eq!(cut(7), ["a,1\nb,2\n", "c,3\nd,4\n", ""]);
    assert_eq!(cut(8), ["a,1\nb,2\nc,3\n", "d,4\n"]);
    assert_eq!(cut(9), cut(8));
}

#[test]
fn a_header_is_skipped_once_and_repeated_on_request() {
    let stored = "id,n\n1,a\nid,n\n3,c\n";
    gives("t.csv", stored, "--input-header", "1,a\nid,n\n3,c\n");
    let scratch = Scratch::new();
    let file = [scratch.write("t.csv", stored)];
    assert_eq!(strings(splits(&file, "--header --split-size 6")), ["id,n\n1,a\n", "id,n\nid,n\n", "id,n\n3,c\n"]);
    assert_eq!(open(&file, "--header").unwrap().row_count(0).unwrap(), Some(3));
}

#[test]
fn a_cut_never_falls_inside_quotes() {
    let wanted = "1\tx\\n2,looks like a row\\n\n3\t\"\\r\\n\n";
    gives("t.csv", "id,n\n1,\"x\n2,looks like a row\n\"\n3,\"\"\"\r\n\"\n", "--input-header --format tsv", wanted);
}

#[test]
fn marker_files_give_no_rows() {
    let scratch = Scratch::new();
    for name in ["_SUCCESS", ".part-0.crc", "_logs/history", "part-0"] {
        scratch.write(&format!("out/{name}"), name);
    }
    assert_eq!(text(&scratch.path("out"), ""), "part-0\n");
}

#[test]
fn names_sort_in_the_order_of_the_splits() {
    let scratch = Scratch::new();
    let file = [scratch.write("t", "x\n")];
    for count in [120, 100_001] {
        let view = open(&file, &format!("--splits {count}")).unwrap();
        assert!((0..count).map(|split| view.name(split)).is_sorted_by(|a, b| a < b));
    }
}

#[test]
fn short_rows_are_padded_with_or_without_a_projection() {
    let scratch = Scratch::new();
    scratch
        .write(".pig_schema", r#"{"fields":[{"name":"a","type":10},{"name":"b","type":55},{"name":"c","type":10}]}"#);
    let file = scratch.write("part-0", "1\n2\tx\n\n3\ty\t4\n");
    assert_eq!(text(&file, "--format csv --null N --split-size 3"), "1,N,N\n2,x,N\nN,N,N\n3,y,4\n");
    assert_eq!(text(&file, "--format csv --null N --columns c,a"), "N,1\nN,2\nN,N\n4,3\n");
}

#[test]
fn the_size_is_exact_before_any_read() {
    let scratch = Scratch::new();
    scratch.write("in/a", "\u{feff}1\r\n2");
    scratch.write("in/b.gz", pack("gz", b"3\n"));
    let mount = Mounted::new(&[scratch.path("in")], "");
    let views = [("", ["1\r\n2\n", "3\n"]), ("@format+tsv/@tag-file", ["a\t1\na\t2\n", "b.gz\t3\n"])];
    for (view, wanted) in views {
        let files = list(mount.root.join(view));
        let sizes: Vec<_> =
            files.iter().map(|file| file.metadata().unwrap()).map(|it| (it.len(), it.blocks() > 0)).collect();
        assert_eq!(sizes, wanted.map(|text| (text.len() as u64, true)));
        assert_eq!(files.iter().map(|file| fs::read_to_string(file).unwrap()).collect::<Vec<_>>(), wanted);
    }
}

#[test]
fn row_ids_follow_the_file_then_the_offset() {
    let scratch = Scratch::new();
    let row = |name: &str| format!("{name}\n").repeat(12);
    for name in ["b", "a", "c"] {
        scratch.write(&format!("in/{name}"), row(name));
    }
    let numbered = |size: u8| text(&scratch.path("in"), &format!("--row-id --split-size {size}"));
    let whole = numbered(99);
    let (ids, rows): (Vec<_>, String) = whole.split_inclusive('\n').map(|line| line.split_once('\t').unwrap()).unzip();
    assert!(ids.is_sorted_by(|a, b| a < b));
    assert_eq!(rows, ["a", "b", "c"].map(row).concat());
    assert!([1, 5, 20].into_iter().all(|size| numbered(size) == whole));
}

#[test]
fn damaged_compressed_files_fail_by_name() {
    let (scratch, rows) = (Scratch::new(), "some\trows\n".repeat(50));
    for codec in ["gz", "deflate", "zst", "bz2"] {
        let sound = pack(codec, rows.as_bytes());
        let (in_data, in_trailer) = (&sound[..sound.len() / 2], &sound[..sound.len() - 1]);
        for (number, bytes) in
            [in_data, in_trailer, &[&sound, &[0, 0, 0, 1][..]].concat(), rows.as_bytes(), b""].iter().enumerate()
        {
            let name = format!("{number}.{codec}");
            assert_refused(&run("cat", &[scratch.write(&name, bytes)]), 1, &[&name]);
        }
    }
}

#[test]
fn a_codec_is_known_by_its_magic_under_any_name() {
    for codec in ["gz", "deflate", "zst", "bz2"] {
        for name in ["part-0", "t.tsv.bgz", "t.gz", "t.snappy"]
            .into_iter()
            .filter(|name| codec != "deflate" || *name == "part-0")
        {
            gives(name, pack(codec, b"1\ta\n2\tb\n"), "--format csv", "1,a\n2,b\n");
        }
    }
    gives("t.csv.gzip", pack("gz", b"a,b\n1,2\n"), "--input-header --format tsv", "1\t2\n");
    let (scratch, stored) = (Scratch::new(), pack("gz", b"1\n"));
    assert_eq!(splits(&[scratch.write("t", &stored)], "--kind text").concat(), [&stored[..], b"\n"].concat());
}

#[test]
fn zeros_after_a_gzip_member_are_padding() {
    gives("t.gz", [pack("gz", b"1\n"), vec![0; 300_000], pack("gz", b"2\n"), vec![0]].concat(), "", "1\n2\n");
}

#[test]
fn a_bgzf_file_must_end_with_its_empty_member() {
    let member = |text: &[u8]| {
        let builder = flate2::GzBuilder::new().extra(*b"BC\x02\0\0\0");
        let mut encoder = builder.write(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut encoder, text).unwrap();
        encoder.finish().unwrap()
    };
    let cut = [member(b"1\n"), member(b""), member(b"2\n")].concat();
    gives("t.bgz", [cut.clone(), member(b"")].concat(), "", "1\n2\n");
    assert_refused(&run("cat", &[Scratch::new().write("t.bgz", cut)]), 1, &["t.bgz", "cut short"]);
}

#[test]
fn a_long_zstd_window_must_fit_in_memory() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(31).unwrap();
    std::io::Write::write_all(&mut encoder, b"1\n").unwrap();
    let scratch = Scratch::new();
    let file = scratch.write("t.zst", encoder.finish().unwrap());
    assert_refused(&run("cat", &[&file]), 1, &["t.zst", "--memory 2048M"]);
    assert_eq!(succeeded(Command::new(BINARY).args(["cat", "--memory", "2G"]).arg(file).output().unwrap()), b"1\n");
}

#[test]
fn a_zst_without_a_checksum_is_named() {
    let frame = |has_checksum| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.include_checksum(has_checksum).unwrap();
        std::io::Write::write_all(&mut encoder, &b"row\n".repeat(100_000)).unwrap();
        encoder.finish().unwrap()
    };
    let scratch = Scratch::new();
    for frames in [[true, true], [true, false], [false, true]] {
        let file = scratch.write("t.zst", frames.map(frame).concat());
        let said = String::from_utf8(run("verify", &[&file]).stderr).unwrap();
        assert_eq!(said.contains("t.zst: it was written with no checksum"), frames.contains(&false), "{said}");
        let info = succeeded(Command::new(BINARY).args(["info", "--json"]).arg(file).output().unwrap());
        assert_eq!(json_lines(&info)[0]["files"][0]["checksum"], frames[0]);
    }
}

/// Where each block starts, in bits.
fn bzip2_markers(bytes: &[u8]) -> Vec<usize> {
    let words = bytes.windows(8).map(|word| u64::from_be_bytes(word.try_into().unwrap())).enumerate();
    let shift = |word: u64| (0..8).find(|shift| word << shift >> 16 == 0x3141_5926_5359);
    words.filter_map(|(at, word)| Some(at * 8 + shift(word)?)).collect()
}

/// Hadoop drops a block whose marker is spoilt, and ends early where a file is cut at a marker.
#[test]
fn a_bzip2_split_is_whole_or_fails_even_when_read_alone() {
    let (scratch, dice) = (Scratch::new(), &mut Rng::with_seed(2));
    let rows: Vec<_> = (0..3000).map(|row| format!("{row}\t{}{}\n", dice.u32(..), "ab".repeat(80))).collect();
    let sound = rows.chunks(1700).map(|rows| pack("bz2", rows.concat().as_bytes())).collect::<Vec<_>>().concat();
    let (markers, plan) = (bzip2_markers(&sound), format!("--split-size {}", sound.len() / 9));
    let right = splits(&[scratch.write("sound.bz2", &sound)], &plan);
    assert!(markers.len() > 5);
    assert_same(&right.concat(), rows.concat().as_bytes(), "the sound file");
    for marker in markers {
        let flipped =
            |bit: usize| (0..).zip(&sound).map(|(at, byte)| byte ^ u8::from(at == bit / 8)).collect::<Vec<_>>();
        let cut = sound[..marker.div_ceil(8)].to_vec();
        for (damage, bytes) in [("marker", flipped(marker + 20)), ("crc", flipped(marker + 60)), ("cut", cut)] {
            let file = [scratch.write("damaged.bz2", bytes)];
            let view = open(&file, &plan).unwrap();
            let mut failed = None;
            for (split, right) in right.iter().enumerate().take(view.split_count()) {
                match read_split(&view, split) {
                    Ok(bytes) => assert_same(&bytes, right, &format!("{damage} at bit {marker}, split {split}")),
                    Err(_) => failed = Some(split),
                }
            }
            let output = run(&format!("cat {plan} --split {}", failed.expect(damage)), &file);
            assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("damaged.bz2"));
        }
    }
}

#[test]
fn headers_that_disagree_are_refused() {
    for other in ["n,id\nb,2\n", "id\n2\n", "id,n,more\n2,b,c\n", "2,b\n"] {
        let scratch = Scratch::new();
        let files = [scratch.write("a.csv", "id,n\n1,a\n"), scratch.write("b.csv", other)];
        for options in ["--header", NAMED, "--input-header --split 1"] {
            assert_refused(&run(&format!("cat {options}"), &files), 1, &["a.csv", "b.csv", "header"]);
        }
    }
}

#[test]
fn files_as_spreadsheets_and_windows_save_them() {
    let wanted = "{\"name\":\"Zoë\",\"n\":\"1,5\"}\n{\"name\":\"Al\",\"n\":null}\n";
    let utf16: Vec<u8> = "\u{feff}name\tn\r\nZoë\t1,5\r\nAl\t\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases: [(&str, &[u8], &str); 10] = [
        ("t.csv", "\u{feff}name,n\r\nZoë,\"1,5\"\r\nAl,\r\n".as_bytes(), ""),
        ("T.CSV", "name;n\r\nZoë;1,5\r\nAl;".as_bytes(), ""),
        ("t.csv", "name,n\rZoë,\"1,5\"\rAl\r".as_bytes(), ""),
        ("t.csv", "\n\"name\",\"n\"\n\n\"Zoë\",\"1,5\"\n\"Al\",\n\n\n".as_bytes(), ""),
        ("t.csv", b"name;n\r\nZo\xEB;1,5\r\nAl;\r\n", "--encoding windows-1252"),
        ("t.csv", "sep=;\r\nname;n\r\nZoë;1,5\r\nAl;\r\n".as_bytes(), "--skip-lines 1"),
        ("t.csv", "Sales,\n,\nname,n\nZoë,\"1,5\"\nAl,\n".as_bytes(), "--skip-lines 2"),
        ("t.txt", &utf16, ""),
        ("t.tsv", "\"name\"\t\"n\"\n\"Zoë\"\t\"1,5\"\n\"Al\"\t\n".as_bytes(), "--quote \""),
        ("t.tsv", "name,n\nZoë,\"1,5\"\nAl,\n".as_bytes(), "--delimiter , --quote \""),
    ];
    for (name, stored, option) in cases {
        gives(name, stored, &format!("{NAMED} {option}"), wanted);
        // Without the option that it needs, the message names it.
        if let Some((option, _)) = option.split_once(' ') {
            assert_refused(&run(&format!("cat {NAMED}"), &[Scratch::new().write(name, stored)]), 1, &[name, option]);
        }
    }
}

/// Nothing was left of such a field once it was trimmed, and looking for its sign panicked.
#[test]
fn a_typed_field_with_no_digits_stays_text() {
    let scratch = Scratch::new();
    for code in [5, 10, 15, 20, 25, 65, 70, 100, 110, 120] {
        scratch.write(".pig_schema", format!(r#"{{"fields":[{{"name":"a","type":{code}}}]}}"#));
        let file = scratch.write("t.csv", " \nL\nf\n-\n.\n\"\"\n");
        assert_eq!(text(&file, "--format csv"), " \nL\nf\n-\n.\n\"\"\n", "type {code}");
    }
}
