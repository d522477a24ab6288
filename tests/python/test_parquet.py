"""`info --schema-as`, and the command of docs/dataframes.md that turns a table into Parquet."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import DATA, TABLES, assert_is_table, csv_line, damaged_copy, run_recipe, splitfs, table, write_pig_schema


def rescue(folder, check=True):
    return run_recipe("dataframes.md", "A table into Parquet", folder, check)


def rescued(folder):
    rescue(folder)
    return pq.read_table(folder / "weblog.parquet")


def read_json(folder, *view):
    (folder / "rows.jsonl").write_bytes(splitfs("cat", "--format=jsonl", *view).stdout)
    columns, select = (splitfs("info", "--schema-as", it, *view).stdout.decode() for it in ["duckdb", "duckdb-select"])
    query = f"SELECT {select} FROM read_json('{folder}/rows.jsonl', format='newline_delimited', columns={columns})"
    return duckdb.sql(query).to_arrow_table().to_pylist()


@pytest.mark.parametrize("name", TABLES)
def test_every_value_reaches_parquet(name, tmp_path):
    (tmp_path / "weblog").symlink_to(table(name))
    assert_is_table(rescued(tmp_path).to_pylist(), name)


# Its bigdecimal has more digits than DuckDB keeps in JSON, as the page says.
@pytest.mark.parametrize("name", [name for name in TABLES if name != "untyped-map"])
def test_the_types_suit_read_json(name, tmp_path):
    assert_is_table(read_json(tmp_path, table(name)), name)


def test_parquet_has_the_tables_types(tmp_path):
    (tmp_path / "weblog").symlink_to(table("all-types"))
    assert rescued(tmp_path).schema.types == [
        *[pa.bool_(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.string(), pa.binary()],
        pa.struct({"x": pa.int32(), "y": pa.string()}),
        pa.map_(pa.string(), pa.string()),
        pa.list_(pa.struct({"p": pa.int64(), "q": pa.string()})),
        pa.map_(pa.string(), pa.bool_()),
    ]


def test_awkward_text_reaches_parquet(awkward_weblog, tmp_path):
    assert list(map(repr, rescued(tmp_path).to_pylist())) == list(map(repr, awkward_weblog))


def test_a_lone_column_keeps_its_nulls_and_a_huge_value(tmp_path):
    values = [None, "", None, "long\n" * 1_000_000, None]
    write_pig_schema(tmp_path / "weblog", {"s": "string"})
    (tmp_path / "weblog/part.csv").write_bytes(b"".join(csv_line([value]) for value in values))
    assert rescued(tmp_path)["s"].to_pylist() == values


def test_bytes_become_blobs_at_any_depth_under_any_name(tmp_path):
    name = 'it\'s "x"); -- $(false) `false` \\'
    inner = {"it": ("map", {"v": ("collection", {"t": ("record", {name: "bytes"})})})}
    write_pig_schema(tmp_path / "weblog", {name: "bytes", "it": ("collection", {"t": ("record", inner)})})
    (tmp_path / "weblog/part").write_bytes(b"\xff\\x00\t{([k#{(\xfe),()}]),()}\n\t\n")
    wanted = [
        {name: b"\xff\\x00", "it": [{"it": [("k", [{name: b"\xfe"}, {name: None}])]}, {"it": None}]},
        {name: None, "it": None},
    ]
    assert rescued(tmp_path).to_pylist() == wanted
    assert read_json(tmp_path, tmp_path / "weblog") == wanted


def test_a_damaged_split_leaves_no_parquet(tmp_path):
    part = damaged_copy(tmp_path / "weblog")
    done = rescue(tmp_path, check=False)
    assert done.returncode != 0
    assert str(part) in done.stderr.decode()
    assert not (tmp_path / "weblog.parquet").exists()


@pytest.mark.parametrize("row", ["seven", "1\textra"])
def test_a_row_that_does_not_fit_leaves_no_parquet(row, tmp_path):
    write_pig_schema(tmp_path / "weblog", {"n": "int"})
    (tmp_path / "weblog/part").write_text(f"1\n{row}\n")
    done = rescue(tmp_path, check=False)
    assert done.returncode != 0
    assert row.split()[-1] in done.stderr.decode()
    assert not (tmp_path / "weblog.parquet").exists()


def test_a_source_without_columns_is_refused():
    done = splitfs("info", "--schema-as", "duckdb", DATA / "README.md", check=False)
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"README.md: it has no named columns" in done.stderr
