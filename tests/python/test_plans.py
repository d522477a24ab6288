"""Plan once and read anywhere: the lines of `splits --json`, read by `cat --plan`."""

import bz2
import gzip
import json
import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest

from support import DATA, WEBLOG, csv_line, splitfs, table, write_pig_schema

ADDED = ["--row-id", "--shuffle-key=7", "--tag-split", "--tag-path", "--tag-file"]
JSONL = ["--format=jsonl", *ADDED]
QUOTED = b"".join(csv_line([n, f'line\n"{n}",\n' * (n % 4)]) for n in range(3000))

# A source is a path, or the name of one that `texts` makes.
CASES = {
    "table": ([WEBLOG], ["--split-size=16K"], JSONL),
    "projection": ([table("nested-split")], ["--splits=3"], ["--columns=r.m#{k1},s.t.z", "--format=csv", "--header"]),
    "table-splits": ([table("many-parts")], ["--splits=7"], JSONL),
    "table-split-rows": ([WEBLOG], ["--split-rows=3001"], ADDED),
    "row-range": ([WEBLOG], ["--rows=6000..14000", "--splits=3"], JSONL),
    "key-range": ([table("sorted-a")], ["--keys=0..120", "--splits=3"], JSONL),
    "dropped-group": ([table("dropped-split")], ["--splits=2"], JSONL),
    "union": ([table("union-a"), table("union-b")], ["--splits=4"], JSONL),
    "union-by-part": ([table("union-a"), table("union-b")], [], ["--columns=source_table,only_b,only_a"]),
    "merge": ([table("sorted-a"), table("sorted-b")], ["--merge", "--splits=5"], JSONL),
    "tfile": ([DATA / "tfile/gz-sorted.tfile"], ["--split-size=1K"], JSONL),
    "tfiles": ([DATA / "tfile/gz-chunked.tfile", DATA / "tfile/none-sorted.tfile"], ["--splits=3"], JSONL),
    "yarn": ([DATA / "yarn/application_1700000000000_0001"], [], []),
    "text": (["typed"], ["--split-size=8K"], []),
    "typed-text": (["typed"], ["--split-size=8K"], JSONL),
    "text-splits": (["typed"], ["--splits=5"], ADDED),
    "text-split-rows": (["typed"], ["--split-rows=700"], JSONL),
    "quoted": (["quoted"], ["--split-size=16K", "--input-header"], JSONL),
    "quoted-header": (["quoted"], ["--splits=5", "--input-header"], ["--header", *ADDED[2:]]),
    "quoted-split-rows": (["quoted"], ["--split-rows=1100", "--input-header"], JSONL),
    "bzip2": (["lines.bz2"], ["--split-size=32K"], ADDED),
    "quoted-bzip2": (["quoted.csv.bz2"], ["--splits=4", "--input-header"], JSONL),
    "utf-16": (["wide.txt"], ["--split-rows=30", "--skip-lines=1"], JSONL),
}


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("texts"), random.Random(1)
    lines = [f"{n}\t{chance.getrandbits(64):x}\n".encode() for n in range(15_000)]
    write_pig_schema(folder / "typed", {"n": "int", "s": "string"})
    (folder / "typed/part-0").touch()
    (folder / "typed/part-1").write_bytes(b"".join(lines[:2000]))
    (folder / "typed/part-2.gz").write_bytes(gzip.compress(b"".join(lines[2000:3000])))
    (folder / "quoted").mkdir()
    for name in ["a.csv", "b.csv"]:
        (folder / "quoted" / name).write_bytes(b"n,s\n" + QUOTED)
    (folder / "lines.bz2").write_bytes(bz2.compress(b"".join(lines), 1))
    (folder / "quoted.csv.bz2").write_bytes(bz2.compress(b"n,s\n" + QUOTED * 4, 1))
    (folder / "wide.txt").write_text(b"".join(lines[:100]).decode(), "utf-16")
    return folder


def plan(*view, **options):
    return splitfs("splits", "--json", *view, **options).stdout.splitlines(keepends=True)


def read(line, *rows, **options):
    return splitfs("cat", "--plan=-", *rows, input=line, **options)


@pytest.mark.parametrize(("sources", "cut", "rows"), CASES.values(), ids=CASES)
def test_a_line_reads_as_its_split_does(sources, cut, rows, texts, tmp_path):
    def direct(*more):
        return splitfs("cat", *sources, *cut, *rows, *more, cwd=texts).stdout

    # The worker has another directory and another cache.
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"XDG_CACHE_HOME": str(tmp_path)}}
    lines = plan(*sources, *cut, cwd=texts)
    splits = [read(line, *rows, **elsewhere).stdout for line in lines]
    assert sum(map(bool, splits)) > 1
    assert splits == [direct(f"--split={number}") for number in range(len(lines))]
    assert read(b"".join(lines), *rows, **elsewhere).stdout == direct()


def test_lines_are_read_in_the_order_given():
    rows = table("many-parts").with_name("rows.jsonl").read_bytes().splitlines()
    lines = plan(table("many-parts"), "--split-rows=500")
    got = read(lines[2] + lines[0], "--format=jsonl").stdout.splitlines()
    assert got == rows[1000:] + rows[:500]


def touch(path):
    os.utime(path, ns=(0, path.stat().st_mtime_ns + 10**9))


def grow(path):
    before = path.stat()
    path.write_bytes(path.read_bytes() + b"\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("change", [touch, grow, os.remove])
@pytest.mark.parametrize(
    ("case", "pattern"),
    [
        ("table", "Visit/part-2"),
        ("table", ".btschema"),
        ("union", "*/part-*"),
        ("merge", "*/part-*"),
        ("tfile", None),
        ("yarn", "node-c*3700000"),
        ("typed-text", "part-2.gz"),
        ("typed-text", ".pig_schema"),
        ("quoted", "b.csv"),
        ("bzip2", None),
    ],
)
def test_a_changed_source_fails(case, pattern, change, texts, tmp_path):
    (*others, source), cut, rows = CASES[case]
    copy = tmp_path / (texts / source).name
    (shutil.copytree if pattern else shutil.copy)(texts / source, copy)
    line = plan(*others, copy, *cut)[-1]
    read(line, *rows)
    file = max(copy.glob(pattern)) if pattern else copy
    change(file)
    done = read(line, *rows, check=False)
    assert (done.returncode, done.stdout) == (1, b"")
    assert str(file) in done.stderr.decode()


def cost(line, *rows):
    """What reading a line writes, and its counts of files opened, reads and bytes read."""
    done = read(line, "-v", *rows)
    counters = json.loads(done.stderr[done.stderr.rindex(b"{") :])
    counts = {name: counters[name] for name in ["files_opened", "reads", "bytes_read"]}
    print(f"a line of {len(line)} bytes: {counts}")
    return done.stdout, counts


def imported(folder, lines, *options):
    """The plan of a new table."""
    text = folder.with_suffix(".tsv")
    text.write_text("".join(lines))
    splitfs("import", "--schema=n:int,s:string", *options, text, folder)
    return plan(folder)


@pytest.fixture
def in_memory():
    """A directory in which syncing thousands of files takes no time."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def test_a_split_of_10000_parts_costs_the_same_as_one_of_3(in_memory):
    lines = [f"{n}\trow {n}\n" for n in range(100_000)]
    small = imported(in_memory / "small", lines[-30:], "--part-rows=10")
    large = imported(in_memory / "large", lines, "--part-rows=10")
    assert (len(small), len(large)) == (3, 10_000)
    assert len(large[-1]) < len(small[-1]) + 50
    rows, counts = cost(large[-1])
    assert (rows, counts) == cost(small[-1])
    assert rows.decode() == "".join(lines[-10:])
    assert counts["files_opened"] == 2


def test_a_table_is_read_once_in_large_reads_and_only_for_its_columns(tmp_path):
    chance = random.Random(1)
    lines = (f"{n}\t{chance.randbytes(100).hex()}\n" for n in range(50_000))
    (line,) = imported(tmp_path / "table", lines, "--storage=[n];[s]")
    narrow, wide = sorted(part.stat().st_size for part in tmp_path.glob("table/*/part-*"))
    _, counts = cost(line)
    assert narrow + wide <= counts["bytes_read"] < 1.1 * (narrow + wide)
    assert counts["bytes_read"] / counts["reads"] > 256 << 10
    assert cost(line, "--columns=n")[1]["bytes_read"] < wide / 10


def test_the_last_split_of_a_large_quoted_csv_costs_the_same_as_that_of_a_small_one(tmp_path):
    size, costs = 4 << 20, []
    for splits in [2, 32]:
        path = tmp_path / f"{splits}.csv"
        with path.open("wb") as file:
            file.writelines([b"n,s\n"] + [QUOTED] * (splits * size // len(QUOTED)))
        lines = plan(path, "--input-header", f"--split-size={size}")
        assert len(lines) == splits
        rows, counts = cost(lines[-1])
        path.unlink()
        assert rows.endswith(QUOTED)
        assert len(rows) <= counts["bytes_read"] < len(rows) + (256 << 10)
        assert counts["bytes_read"] / counts["reads"] > 256 << 10
        costs.append((counts["files_opened"], counts["reads"]))
    assert costs[0] == costs[1]
