//! Each target's first inputs, most of them made from the test data.

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use splitfs::{Value, View, fuzzing};

use crate::formats::{self, Record, TFile};
use crate::scratch::{list, write};
use crate::targets::{PIG_SCHEMA, REPLACED, TABLES, open, read, table_path};

type Seeds = Vec<Vec<u8>>;

fn after(head: &[u8], rest: impl AsRef<[u8]>) -> Vec<u8> {
    [head, rest.as_ref()].concat()
}

fn tables() -> impl Iterator<Item = PathBuf> {
    list("data/zebra").into_iter().map(|case| case.join("table"))
}

fn records(view: &View) -> Vec<Record> {
    let mut records = Vec::new();
    let keep = |row: &[Value<'_>]| {
        let [Value::Bytes(key), Value::Bytes(value)] = row else { panic!("a TFile has keys and values") };
        records.push((key.to_vec(), value.to_vec()));
    };
    view.scan(0, keep).unwrap();
    records
}

/// The first records of every part of every table.
fn parts() -> impl Iterator<Item = Vec<Record>> {
    let groups = tables().flat_map(list).filter(|path| path.is_dir());
    groups.flat_map(list).filter_map(|part| open(&[part], "--kind tfile --rows ..6")).map(|view| records(&view))
}

/// The schema and the hint in each `.btschema`.
fn descriptions() -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    tables().map(|table| {
        let bytes = fs::read(table.join(".btschema")).unwrap();
        let mut rest = &bytes[4..];
        let [_comparator, schema, hint] = [(); 3].map(|()| {
            let len = u32::from_be_bytes(rest.split_off(..4).unwrap().try_into().unwrap());
            rest.split_off(..len as usize).unwrap().to_vec()
        });
        (schema, hint)
    })
}

fn rendered(format: &str) -> impl Iterator<Item = Vec<u8>> {
    tables().filter_map(move |table| read(&open(&[table], &format!("--rows ..4 --format {format}"))?))
}

pub fn tfile() -> Seeds {
    let written = list("data/tfile").into_iter().filter(|path| path.extension().unwrap() == "tfile");
    let codecs = ["none", "none", "gz", "lzo"].into_iter().cycle();
    let small = parts().zip(codecs).map(|(records, codec)| TFile::new(codec, true, 60, &records).bytes());
    written.map(|path| fs::read(path).unwrap()).chain(small).collect()
}

pub fn table() -> Seeds {
    let mut seeds = Seeds::new();
    for table in 0..TABLES.len() as u8 {
        for (file, name) in (0..).zip(REPLACED) {
            seeds.extend(fs::read(table_path(table).join(name)).map(|bytes| after(&[table, file], bytes)));
        }
        seeds.push(after(&[table, 4], b"\x01\x06part-0\x05\x01a\x01b\x7f\x05"));
    }
    seeds
}

pub fn schema() -> Seeds {
    let written = b"a, M:Map, -- note\n/* note */ c:collection(r:record(x::y:INT))".to_vec();
    descriptions().map(|(schema, _)| schema).chain([written]).collect()
}

pub fn hint() -> Seeds {
    descriptions().map(|(schema, hint)| [schema, hint].join(&0)).collect()
}

pub fn projection() -> Seeds {
    let mut seeds = Seeds::new();
    for table in 0..TABLES.len() as u8 {
        for column in open(&[table_path(table)], "").unwrap().columns() {
            let entries = match &column.ty {
                splitfs::Type::Record(fields) => fields.iter().map(|field| format!(".{}", field.name)).collect(),
                _ => vec!["#{a|k1}".to_owned(), ", source_table".to_owned()],
            };
            seeds.extend(entries.iter().map(|rest| after(&[table], format!("{}{rest}", column.name))));
        }
    }
    seeds
}

pub fn tuple() -> Seeds {
    let rare: [&[u8]; 4] = [
        b"\x1e\0\0\x01\x41\0\0\0\0\0\x78",
        b"\x41\x32\0\0\0\x02\xff\x01",
        b"\x46\x37\0\x041E+3",
        b"\x7f\0\0\0\x01\x06\x01\x05\x01",
    ];
    let rare = rare.map(|datum| after(b"\x6e\0\0\0\x01", datum));
    let values = parts().flatten().map(|(_, value)| value).filter(|value| value.len() < 2000).chain(rare);
    values.zip((0..=u8::MAX).cycle()).map(|(value, shape)| after(&[shape], value)).collect()
}

pub fn bzip2() -> Seeds {
    let stream = |text: &[u8]| {
        let mut stream = Vec::new();
        bzip2::read::BzEncoder::new(text, bzip2::Compression::fast()).read_to_end(&mut stream).unwrap();
        stream
    };
    let streams = |text: Vec<u8>| after(&[40], text.chunks(50).take(5).flat_map(stream).collect::<Vec<_>>());
    let two_blocks = after(&[20], stream(&[&b"ab".repeat(400)[..], b"\r\n"].concat().repeat(130)));
    rendered("tsv")
        .map(streams)
        .chain([two_blocks, after(&[3], [stream(b""), stream(b"a\r"), stream(b"\nb")].concat())])
        .collect()
}

pub fn text() -> Seeds {
    let texts = rendered("csv").chain(rendered("tsv")).chain([b"\xff\xfea\0\r\0\n\0b\0".to_vec()]);
    (0..).zip(texts).map(|(n, text): (u8, _)| after(&[n, n / 3, n.wrapping_mul(7)], text)).collect()
}

pub fn pig() -> Seeds {
    let row =
        b"1\t2L\t1.5f\t1e300\ttrue\t1.5E+3\t(1,a,b)\t{(1,[a#1]),(2,[])}\t[k#(1,{(2)}),j#]\t((a),[b#c])\n".to_vec();
    rendered("pig").chain([row.clone(), after(&row, format!("\0{PIG_SCHEMA}"))]).collect()
}

pub fn yarn() -> Seeds {
    let value =
        [formats::yarn_log("stdout", b"text\n"), formats::yarn_log("../x", b""), formats::yarn_log("stdout", b"\0")];
    let whole = formats::yarn_file("none", vec![("container_1", value.concat()), ("container_1", Vec::new())]);
    let nodes = list("data/yarn/application_1700000000000_0001").into_iter().map(|node| fs::read(node).unwrap());
    nodes
        .filter(|node| node.len() < 4096)
        .chain([whole])
        .map(|node| after(&[0], node))
        .chain([after(&[1], value.concat())])
        .collect()
}

pub fn index() -> Seeds {
    vec![b"\x01\0\0\x02\0\0\0\x09\x01\x01\n\x02\x09\x0a".to_vec(), b"\x01\x03\x01\x01\0\0\0\0\x20\x01\x40".to_vec()]
}

pub fn plan() -> Seeds {
    let here = format!("{}/", std::env::current_dir().unwrap().display());
    let csv = write("text/t.csv", b"a,b\n1,\"x\ny\"\n2,z\n3,w\n");
    let bzip2 = write("text/t.bz2", &bzip2()[0][1..]);
    for path in [csv, bzip2] {
        // A line holds the time of its files, and must still fit them in the next run.
        fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    let (a, b) = ("data/zebra/sorted-a/table", "data/zebra/sorted-b/table");
    let views: [(&[&str], &str); 11] = [
        (&["data/zebra/map-split/table"], ""),
        (&["data/zebra/dropped-split/table"], "--splits 3"),
        (&["data/zebra/union-a/table", "data/zebra/union-b/table"], "--splits 3"),
        (&[a, b], "--merge --split-rows 20"),
        (&[a], "--rows 5..9"),
        (&["data/tfile/none-sorted.tfile"], "--split-size 1000"),
        (&["data/yarn/application_1700000000000_0001/node-b.example_8041"], ""),
        (&[csv], "--input-header --split-size 8"),
        (&[csv], "--quote none --no-input-header --split-size 8"),
        (&[bzip2], "--split-rows 2"),
        (&[bzip2], "--splits 3"),
    ];
    let line = |(sources, options)| {
        let view = open(sources, options).unwrap();
        let line = fuzzing::plan_line(&view, view.split_count() / 2).unwrap();
        String::from_utf8(line).unwrap().replace(&here, "").into_bytes()
    };
    views.into_iter().map(line).collect()
}
