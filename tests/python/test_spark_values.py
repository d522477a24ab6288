"""The data source without a JVM: its options, and the Arrow batches that it would hand to Spark."""

import json
import math
import struct
from pathlib import Path

import pytest
from pyspark.sql.pandas.types import to_arrow_schema

from support import (
    DATA,
    TABLES,
    WEBLOG,
    assert_is_table,
    assert_same_rows,
    csv_line,
    damaged_copy,
    splitfs,
    table,
    write_pig_schema,
)


@pytest.fixture
def read(splitfs_spark):
    def read(path, **options):
        source = splitfs_spark.SplitfsDataSource({"path": str(path), **options})
        reader = source.reader(source.schema())
        batches = [batch for partition in reader.partitions() for batch in reader.read(partition)]
        for batch in batches:
            batch.validate(full=True)
            assert batch.schema.equals(to_arrow_schema(source.schema()))
        return [row for batch in batches for row in batch.to_pylist()]

    return read


@pytest.fixture
def read_column(read, tmp_path):
    def read_column(ty, texts, **options):
        write_pig_schema(tmp_path, {"v": ty})
        (tmp_path / "part").write_bytes(b"".join(text + b"\n" for text in texts))
        return [row["v"] for row in read(tmp_path, **options)]

    return read_column


@pytest.mark.parametrize("name", TABLES)
def test_every_value_is_zebras(name, read):
    assert_is_table(read(table(name), splits="3"), name)


@pytest.mark.parametrize("size", [61, 5000])
def test_pieces_may_end_anywhere(size, read, splitfs_spark, awkward_weblog, tmp_path, monkeypatch):
    monkeypatch.setattr(splitfs_spark.source, "PIECE_SIZE", size)
    assert list(map(repr, read(tmp_path / "weblog", split_size="16K"))) == list(map(repr, awkward_weblog))


def test_a_lone_column_keeps_its_nulls_a_leading_bom_and_a_huge_value(read, tmp_path):
    values = ["\ufeffbom", None, "", None, "long\n" * 2_000_000, None]
    (tmp_path / "t.csv").write_bytes(b"".join(csv_line([value]) for value in ["s", *values]))
    assert [row["s"] for row in read(tmp_path, input_header="true")] == values


def test_a_tfile_is_bytes(read):
    path = DATA / "tfile/gz-chunked.tfile"
    assert_same_rows(read(path), splitfs("cat", "--format=jsonl", path).stdout, path)


def test_a_float_is_rounded_once(read_column):
    (wanted,) = struct.unpack(">f", bytes.fromhex("15ae43fd"))
    assert read_column("float", [b"7.038531E-26"]) == [wanted]
    assert read_column(("record", {"f": "float"}), [b"(7.038531E-26)"]) == [{"f": wanted}]


def test_nested_doubles_need_not_be_finite(read_column):
    rows = read_column(("record", {"d": "double"}), [b"(NaN)", b"(-Infinity)", b"(-0.0)", b"()", b""])
    assert repr(rows) == repr([{"d": math.nan}, {"d": -math.inf}, {"d": -0.0}, {"d": None}, None])


def test_decimals_keep_their_digits(read_column):
    digits = "12345678901234567890.50"
    assert read_column("decimal", [digits.encode()]) == [digits]
    assert read_column(("record", {"d": "decimal"}), [f"({digits})".encode()]) == [{"d": digits}]


def test_untyped_values_are_json(read_column):
    assert read_column("map", [b"[k#raw,n#]"]) == [[("k", '"cmF3"'), ("n", None)]]
    assert read_column("map", [b"[k#raw]"], bytes="text") == [[("k", '"raw"')]]
    assert read_column(("record", {"b": "bytes"}), [b"(cmF3)"], bytes="text") == [{"b": b"cmF3"}]
    assert read_column("record", [b"(raw)", b""], bytes="text") == ['["raw"]', None]


@pytest.mark.parametrize(
    ("ty", "good", "bad", "shown"),
    [
        ("int", b"1", b"2147483648", "2147483648"),
        ("int", b"1", b"1.5", "1.5"),
        ("int", b"1", b"0xffffffff", "0xffffffff"),
        ("long", b"1", b"NA", "NA"),
        ("float", b"NaN", b"1e39", "1e39"),
        ("double", b"Infinity", b"inf", "inf"),
        ("bool", b"true", b"1", "1"),
        ("string", b"a", b"caf\xe9", r"caf\xe9"),
        (("record", {"n": "int"}), b"(1)", b"(x)", '{"n":"x"}'),
        (("record", {"n": "int"}), b"(1)", b'{"m":1}', '{"m":1}'),
        (("record", {"n": "int"}), b"(1)", b"null", "null"),
        (("record", {"n": "int"}), b"(1)", b'{"n":1},{"n":2}', '{"n":1},'),
        (("record", {"b": "bool"}), b"(true)", b"(1)", '{"b":"1"}'),
        (("map", {"v": "int"}), b"[k#1]", b"[k#1.5]", '{"k":"1.5"}'),
        (("collection", {"t": ("record", {"n": "int"})}), b"{(1)}", b"text", "text"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error(ty, good, bad, shown, read_column, splitfs_spark, tmp_path):
    with pytest.raises(splitfs_spark.SplitfsError, match="does not fit") as error:
        read_column(ty, [good, b"", good, bad, good])
    assert str(error.value).startswith(f"split 0, {tmp_path}/part: column v: '{shown}")


def test_a_field_too_many_is_an_error(read_column, splitfs_spark):
    with pytest.raises(splitfs_spark.SplitfsError, match=r"a row does not fit the columns.*extra"):
        read_column("int", [b"1", b"2\textra"])


def test_options_reach_the_binary(read):
    options = {"Row-Id": "True", "tag_file": "false", "columns": "r.x,m#{k1}", "rows": "3..9", "memory": "64M"}
    view = [table("all-types"), "--row-id", "--columns=r.x,m#{k1}", "--rows=3..9"]
    assert_same_rows(read(table("all-types"), **options), splitfs("cat", "--format=jsonl", *view).stdout, *view)


def test_columns_keep_other_groups_unread(read, splitfs_spark, tmp_path):
    part = damaged_copy(tmp_path / "weblog")
    assert read(tmp_path / "weblog", columns="ts") == read(WEBLOG, columns="ts")
    with pytest.raises(splitfs_spark.SplitfsError, match=str(part)):
        read(tmp_path / "weblog")


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        (WEBLOG, {"columns": "urll"}, "urll"),
        (WEBLOG, {"splitsize": "1M"}, "--split-size"),
        (WEBLOG, {"merge": "yes"}, "true or false"),
        (WEBLOG, {"header": "true"}, "use input-header"),
        (WEBLOG, {"bytes": "base64"}, "typed values"),
        (WEBLOG, {"binary": str(DATA / "absent")}, "cannot run .*absent"),
        (DATA / "absent", {}, "absent: No such file"),
        (DATA / "README.md", {}, "no named columns"),
    ],
)
def test_a_wrong_call_says_why(path, options, message, read, splitfs_spark):
    with pytest.raises(splitfs_spark.SplitfsError, match=f"(?i){message}"):
        read(path, **options)


def test_another_schema_is_refused(splitfs_spark):
    sources = [splitfs_spark.SplitfsDataSource({"paths": json.dumps([str(table(it))])}) for it in ["lzo", "sorted-a"]]
    with pytest.raises(splitfs_spark.SplitfsError, match="has the schema struct<n:int"):
        sources[0].reader(sources[1].schema())


def test_a_reader_that_stops_early_leaves_no_process(splitfs_spark, monkeypatch, tmp_path):
    wrapper = tmp_path / "splitfs"
    wrapper.write_text(f'#!/bin/sh\necho $$ > {tmp_path}/pid\nexec "$SPLITFS" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setattr(splitfs_spark.source, "PIECE_SIZE", 1000)
    source = splitfs_spark.SplitfsDataSource({"path": str(WEBLOG), "splits": "1", "binary": str(wrapper)})
    reader = source.reader(source.schema())
    batches = reader.read(reader.partitions()[0])
    next(batches)
    process = Path("/proc", (tmp_path / "pid").read_text().strip())
    assert process.exists()
    batches.close()
    assert not process.exists()
