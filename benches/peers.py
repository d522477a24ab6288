"""splitfs against the best other tool for each job. Each pair is first checked to give the same rows."""

import json
import os
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import duckdb
import polars as pl
import tables
from harness import Bench, Result, Timed, quote, remove, same, seconds, timed
from tables import LOGS, NESTED, WIDE, Shape

Race = Callable[[Bench, str], Result]
RATARMOUNT = "ratarmount --index-file logs.ratarmount logs.tsv.gz mnt"
RANDOM_READS = 100


def cat(shape: Shape, form: str, columns: list[str], target: float, bench: Bench, name: str) -> Result:
    parquet, schema = shape.parquet(bench), shape.schema
    columns = columns or list(schema)
    command = f"splitfs cat --format {form} --columns {','.join(columns)} {shape.table(bench)}"

    def streaming(path: Path | str) -> None:
        rows = pl.scan_parquet(parquet).select(columns)
        rows.sink_ndjson(path) if form == "jsonl" else rows.sink_csv(path, separator="\t", include_header=False)

    def eager(path: Path | str) -> None:
        rows = pl.read_parquet(parquet, columns=columns)
        rows.write_ndjson(path) if form == "jsonl" else rows.write_csv(path, separator="\t", include_header=False)

    def parse(rows: bytes | Path) -> pl.DataFrame:
        """The two spell some floats differently, so values are compared, not bytes."""
        wanted = {column: schema[column] for column in columns}
        if form == "jsonl":
            return pl.read_ndjson(rows, schema=wanted)
        return pl.read_csv(rows, separator="\t", has_header=False, schema=wanted)

    streaming(bench.work / "theirs")
    same(name, parse(bench.shell(command, capture=True)).equals(parse(bench.work / "theirs")), True)
    remove(bench.work / "theirs")
    ways = [timed(partial(way, os.devnull)) for way in (streaming, eager)]
    return bench.race(name, "Polars, gzip Parquet", target, bench.command(command), *ways)


def mounting(bench: Bench, command: str, before: Callable[[], object] = lambda: None) -> Timed:
    """Times a command that mounts something. What it leaves mounted is unmounted off the clock."""

    def run() -> float:
        before()
        with bench.unmounting():
            return bench.command(command)()

    return run


def read_all(bench: Bench) -> str:
    return f"splitfs mount {LOGS.table(bench)} mnt; cat mnt/*; splitfs unmount mnt"


def mount_against_duckdb(bench: Bench, name: str) -> Result:
    parquet, connection = str(LOGS.parquet(bench)).replace("'", "''"), duckdb.connect()

    def copy(path: object) -> None:
        options = "FORMAT csv, DELIMITER '\t', HEADER false, USE_TMP_FILE false"
        connection.execute(f"COPY (FROM '{parquet}') TO ? ({options})", [str(path)])

    copy(bench.work / "theirs")
    with bench.unmounting():
        same(name, bench.digest(read_all(bench)), bench.digest("cat theirs; rm theirs"))
    ours = mounting(bench, read_all(bench), bench.forget_index)
    return bench.race(name, "DuckDB, gzip Parquet", 3, ours, timed(lambda: copy(os.devnull)))


def mount_against_ratarmount(bench: Bench, name: str) -> Result:
    tables.compressed(bench, "gz", "pigz")
    command = f"{RATARMOUNT} >/dev/null; cat mnt/*; fusermount3 -u mnt"
    with bench.unmounting():
        same(name, bench.digest(read_all(bench)), bench.digest(command))
    theirs = mounting(bench, command, lambda: remove(bench.work / "logs.ratarmount"))
    return bench.race(name, "ratarmount, gzip TSV", 4, mounting(bench, read_all(bench), bench.forget_index), theirs)


def second_read(bench: Bench, name: str) -> Result:
    tables.tsv(bench)
    with bench.unmounting():
        bench.shell(f"splitfs mount {LOGS.table(bench)} mnt")
        same(name, bench.digest("cat mnt/*"), bench.digest("cat logs.tsv"))
        return bench.race(name, "a local file", 0.8, bench.command("cat mnt/*"), bench.command("cat logs.tsv"))


def indexed_mounts(bench: Bench) -> tuple[str, str]:
    tables.compressed(bench, "gz", "pigz")
    with bench.unmounting():
        bench.shell(f"splitfs index {LOGS.table(bench)}; {RATARMOUNT}")
    return f"splitfs mount {LOGS.table(bench)} mnt", f"{RATARMOUNT} >/dev/null"


def second_mount(bench: Bench, name: str) -> Result:
    mounts, sizes = indexed_mounts(bench), []
    for mount in mounts:
        with bench.unmounting():
            sizes.append(sum(map(int, bench.shell(f"{mount}; stat -c %s mnt/*", capture=True).split())))
    same(name, *sizes)
    return bench.race(name, "ratarmount", 20, *(mounting(bench, f"{mount}; ls -l mnt") for mount in mounts))


def random_reads(bench: Bench, name: str) -> Result:
    """Each round is a fresh mount, so it includes the first reads, which find nothing cached."""
    expected = tables.tsv(bench)

    def side(mount: str) -> Timed:
        dice = random.Random(1)

        def run() -> float:
            with bench.unmounting() as root, expected.open("rb") as plain:
                bench.shell(mount)
                with min(root.iterdir()).open("rb", buffering=0) as file:
                    offsets = [dice.randrange(os.fstat(file.fileno()).st_size - 4096) for _ in range(RANDOM_READS)]
                    start = time.perf_counter()
                    found = [os.pread(file.fileno(), 4096, offset) for offset in offsets]
                    elapsed = time.perf_counter() - start
                same(name, found, [os.pread(plain.fileno(), 4096, offset) for offset in offsets])
            return elapsed / RANDOM_READS

        return run

    return bench.race(name, "ratarmount", 3, *map(side, indexed_mounts(bench)))


def cut_in_eight(bench: Bench, name: str) -> Result:
    tables.tsv(bench)
    mount, split = "splitfs mount --splits 8 logs.tsv mnt", "mkdir pieces; split -n l/8 logs.tsv pieces/"

    def theirs() -> float:
        remove(bench.work / "pieces")
        return bench.command(f"{split}; ls -l pieces")()

    remove(bench.work / "pieces")
    with bench.unmounting():
        same(name, bench.digest(f"{mount}; cat mnt/*"), bench.digest(f"{split}; cat pieces/*"))
    result = bench.race(name, "`split -n l/8`", 20, mounting(bench, f"{mount}; ls -l mnt", bench.forget_index), theirs)
    remove(bench.work / "pieces")
    return result


def count_lines(bench: Bench, name: str) -> Result:
    tables.tsv(bench)
    ours = "splitfs mount --splits 8 logs.tsv mnt; parallel 'wc -l < {}' ::: mnt/*"
    theirs = "parallel --pipepart --block -1 -a logs.tsv wc -l"
    with bench.unmounting():
        same(name, *(sum(map(int, bench.shell(command, capture=True).split())) for command in (ours, theirs)))
    return bench.race(
        name, "`parallel --pipepart`", 1, mounting(bench, ours, bench.forget_index), bench.command(theirs)
    )


def quoted_cuts(bench: Bench, name: str) -> Result:
    path, connection = tables.quoted_csv(bench), duckdb.connect()
    command = "splitfs splits --json --splits 8 --input-header logs.csv"

    def count() -> int:
        return int(connection.execute("SELECT count(*) FROM read_csv(?)", [str(path)]).fetchall()[0][0])

    lines = bench.shell(f"{command} --resolve", capture=True).splitlines()
    same(name, sum(json.loads(line)["rows"] for line in lines), count())
    return bench.race(name, "DuckDB, counting rows", 3, bench.command(command), timed(count))


def decompress(suffix: str, program: str, target: float, bench: Bench, name: str) -> Result:
    path = quote(tables.compressed(bench, suffix, program))
    ours, theirs = f"splitfs cat {path}", f"{program} -dc {path}"
    same(name, bench.digest(ours), bench.digest(theirs))
    return bench.race(name, f"`{program} -dc`", target, bench.command(ours), bench.command(theirs))


def importing(bench: Bench, name: str) -> Result:
    source, table, parquet = tables.tsv(bench), bench.work / "imported", bench.work / "imported.parquet"
    command = f"splitfs import {LOGS.layout} logs.tsv imported"

    def ours() -> float:
        remove(table)
        return bench.command(command)()

    def theirs() -> None:
        rows = pl.scan_csv(source, separator="\t", has_header=False, schema=LOGS.schema, quote_char=None)
        rows.sink_parquet(parquet, compression="gzip")

    result = bench.race(name, "Polars, gzip Parquet", 1.5, ours, timed(theirs))
    same(name, bench.digest("splitfs cat imported"), bench.digest("cat logs.tsv"))
    same(name, pl.read_parquet(parquet).equals(pl.read_parquet(LOGS.parquet(bench))), True)
    remove(table)
    remove(parquet)
    return result


def races() -> Iterator[tuple[str, Race]]:
    for shape in (LOGS, WIDE):
        yield f"`cat` {shape.name} as TSV", partial(cat, shape, "tsv", [], 2)
    for shape in (LOGS, WIDE, NESTED):
        yield f"`cat` {shape.name} as JSON Lines", partial(cat, shape, "jsonl", [], 2)
    yield "`cat --columns url,status`", partial(cat, LOGS, "tsv", ["url", "status"], 1.5)
    yield "Mount, `cat`, unmount", mount_against_duckdb
    yield "Mount, `cat`, unmount", mount_against_ratarmount
    yield "Second read of a split", second_read
    yield "Mount and `ls -l`, saved index", second_mount
    yield "Random 4 KiB read, saved index", random_reads
    yield "Text: mount and `ls -l` of 8 splits", cut_in_eight
    yield "Text: mount and parallel `wc -l`", count_lines
    yield "Quoted CSV: exact cuts", quoted_cuts
    yield "`cat` of `.gz`", partial(decompress, "gz", "pigz", 3)
    yield "`cat` of `.bz2`", partial(decompress, "bz2", "lbzip2", 1)
    yield "`import` of TSV", importing


def run(bench: Bench) -> list[Result]:
    print("| Work | Peer | splitfs | Peer | Ratio | Range | Target |\n|---|---|--:|--:|--:|--:|--:|")
    results = []
    for name, race in races():
        if bench.only in name:
            result = race(bench, name)
            results.append(result)
            ratios, target = result.ratios, f"{result.target:g}x{'' if result.ratio >= result.target else ', missed'}"
            times = f"{seconds(result.ours)} | {seconds(result.theirs)}"
            spread = f"**{result.ratio:.2f}x** | {ratios[0]:.2f} to {ratios[-1]:.2f}"
            print(f"| {result.work} | {result.peer} | {times} | {spread} | {target} |", flush=True)
    return results
