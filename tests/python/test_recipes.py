"""The recipes of docs/distributed.md and docs/dataframes.md, taken from those pages and run on awkward values."""

import gzip
import json
import pickle
import sys

import pytest

from support import code_block, run, run_recipe


def from_jsonl(text):
    rows = map(json.loads, text.splitlines())
    return [row | {"ms": row["ms"] and float(row["ms"])} for row in rows]


def assert_same(rows, wanted):
    assert list(map(repr, rows)) == list(map(repr, wanted))


@pytest.mark.usefixtures("mnt")
@pytest.mark.parametrize(
    ("heading", "output"), [("GNU parallel", "by-parallel"), ("xargs", "by-xargs"), ("A job array", "by-array")]
)
def test_a_job_for_each_split(heading, output, awkward_weblog, tmp_path):
    run_recipe("distributed.md", heading, tmp_path)
    texts = [gzip.decompress(path.read_bytes()) for path in sorted((tmp_path / output).iterdir())]
    assert texts[0] == b""
    assert_same(from_jsonl(b"".join(texts)), awkward_weblog)


def test_parallel_with_a_plan_and_a_login(awkward_weblog, tmp_path):
    run_recipe("distributed.md", "Several machines", tmp_path)
    assert_same(from_jsonl((tmp_path / "rows.jsonl").read_bytes()), awkward_weblog)


@pytest.mark.usefixtures("mnt")
@pytest.mark.parametrize(
    ("heading", "rows"),
    [
        ("DuckDB", "[dict(zip(frame.columns, row)) for row in frame.fetchall()]"),
        ("Polars", "frame.to_dicts()"),
        ("pandas", "[{k: None if v is pd.NA else v for k, v in row.items()} for row in frame.to_dict('records')]"),
    ],
    ids=["duckdb", "polars", "pandas"],
)
def test_a_frame_from_a_mount(heading, rows, awkward_weblog, tmp_path):
    run_recipe("dataframes.md", "Reading a mount", tmp_path)
    program = (
        code_block("dataframes.md", heading, "python") + f"import pickle, sys; pickle.dump({rows}, sys.stdout.buffer)"
    )
    assert_same(pickle.loads(run(sys.executable, "-c", program, cwd=tmp_path).stdout), awkward_weblog)
