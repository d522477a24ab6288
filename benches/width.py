"""splitfs against itself: every option and awkward shape beside the plain case, and ten times the rows."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import tables
from harness import Bench, Timed, quote, remove, seconds
from tables import BIG_MAPS, ESCAPES, FLOATS, LOGS, LOGS_GROUPS, NESTED, WIDE

COMMANDS = ["info", "splits", "splits --json --resolve", "index", "verify", "import", "import --sort-by url"]
MERGED_TABLES = 50


def imported(bench: Bench, name: str, arguments: str) -> str:
    return quote(bench.made(name, lambda path: bench.shell(f"splitfs import {arguments} {quote(path)}")))


def sorted_tables(bench: Bench) -> str:
    logs, share = LOGS.table(bench), LOGS.row_count(bench) // MERGED_TABLES

    def make(directory: Path) -> None:
        directory.mkdir()
        for number in range(MERGED_TABLES):
            rows = f"--rows {number * share}..{(number + 1) * share} --sort-by size --stored-block-size 1M"
            bench.shell(f"splitfs import {rows} {logs} {quote(directory / f'{number:02}')}")

    return f"{quote(bench.made('sorted', make))}/*"


def views(bench: Bench) -> Iterator[tuple[str, str]]:
    """A name, and the options and sources of a view."""
    logs, rows = LOGS.table(bench), LOGS.row_count(bench)
    yield "logs: the plain case", logs
    for options in [
        "--format csv --header",
        "--format jsonl",
        "--format pig",
        "--null NULL",
        "--columns url,status",
        "--columns agent,ts,status,ip",
        "--splits 1000",
        "--split-rows 10000",
        "--split-size 1M",
        f"--rows {rows // 4}..{rows * 3 // 4}",
        "--row-id",
        "--shuffle-key 7",
        "--tag-split",
        "--tag-path --tag-file",
        "--memory 64M",
    ]:
        yield f"logs `{options}`", f"{options} {logs}"
    yield "logs twice, as a union", f"{logs} {logs}"
    yield "logs, 1,000 rows", imported(bench, "tiny", f"--rows ..1000 {logs}")
    yield "logs in 10,000 parts", imported(bench, "parts", f"--part-rows {max(rows // 10_000, 1)} {logs}")
    lzo = quote("; ".join(f"{group} compress by lzo" for group in LOGS_GROUPS))
    yield "logs in lzo", imported(bench, "lzo", f"--storage {lzo} {logs}")
    yield "logs sorted, `--keys`", "--keys 2000..9000 " + imported(bench, "by-size", f"--sort-by size {logs}")
    yield f"logs in {MERGED_TABLES} tables, `--merge`", f"--merge {sorted_tables(bench)}"
    for shape in (WIDE, NESTED, ESCAPES, FLOATS, BIG_MAPS):
        for form in ("tsv", "csv", "jsonl"):
            yield f"{shape.name} as {form}", f"--format {form} {shape.table(bench)}"
    yield "nested, fields and keys", f"--columns 'user.geo.city,attrs#{{source|amber}},id' {NESTED.table(bench)}"
    part = quote(max(Path(bench.work / "by-size").glob("Request/part*")))
    yield "a bare TFile, `--bytes base64`", f"--bytes base64 {part}"

    tsv, csv = quote(tables.tsv(bench)), f"--input-header {quote(tables.quoted_csv(bench))}"
    for options in ["", "--split-rows 100000", "--row-id --tag-split", "--format jsonl", "--encoding latin1"]:
        yield f"TSV `{options}`" if options else "TSV", f"{options} {tsv}"
    for options in ["", "--format tsv", "--format jsonl", "--columns url,status", "--shuffle-key 7"]:
        yield f"quoted CSV `{options}`" if options else "quoted CSV", f"{options} {csv}"
    for suffix, program in [("gz", "pigz"), ("zst", "zstd"), ("bz2", "lbzip2")]:
        yield f"TSV in .{suffix}", quote(tables.compressed(bench, suffix, program))


def times(bench: Bench, side: Timed) -> list[float]:
    return [side() for _ in range(min(bench.rounds, 3))]


def through_mount(bench: Bench, view: str, reader: str = "cat mnt/*") -> Timed:
    def run() -> float:
        with bench.unmounting():
            return bench.command(f"splitfs mount --no-cache {view} mnt; {reader}")()

    return run


def command_tables(bench: Bench) -> list[str]:
    return ["tiny", LOGS.table(bench), "parts"]


def time_command(bench: Bench, command: str, table: str) -> float:
    bench.forget_index()
    remove(bench.work / "copy")
    return bench.command(f"splitfs {command} {table} {'copy' * command.startswith('import')}")()


def run(bench: Bench) -> None:
    print("| View | MB out | `cat` | Per byte | Mount and `cat` | Per byte |\n|---|--:|--:|--:|--:|--:|")
    plain: list[float] = []
    for name, view in views(bench):
        if bench.only in name or not plain:
            size = int(bench.shell(f"splitfs cat {view} | wc -c", capture=True))
            sides = [times(bench, side) for side in (bench.command(f"splitfs cat {view}"), through_mount(bench, view))]
            costs = [statistics.median(side) / size for side in sides]
            plain = plain or costs
            cells = [
                f"{seconds(side)} | {cost / base:.1f}x" for side, cost, base in zip(sides, costs, plain, strict=True)
            ]
            print(f"| {name} | {size / 1e6:.1f} | {' | '.join(cells)} |", flush=True)

    print("\n| Command | 1,000 rows | logs | 10,000 parts |\n|---|--:|--:|--:|")
    for command in COMMANDS:
        if bench.only in command:
            cells = [
                seconds([time_command(bench, command, table) for _ in range(3)]) for table in command_tables(bench)
            ]
            print(f"| `{command}` | {' | '.join(cells)} |", flush=True)


def scale(bench: Bench) -> None:
    """The larger table's default splits have more text than --memory holds."""
    logs = LOGS.table(bench)
    tenfold = imported(bench, "tenfold", f"--stored-block-size 1M {' '.join([logs] * 10)}")
    peak = "awk '/VmHWM/ { print $2 }' /proc/$(getfattr --only-values -n user.splitfs.pid mnt)/status"
    print("| Work | Time | Ten times the rows | Growth | Peak memory | Ten times the rows |\n|---|--:|--:|--:|--:|--:|")
    for name, memory in [
        ("`cat`", None),
        ("Mount and `cat`", "1G"),
        ("Mount and `cat`", "256M"),
        ("Mount and `cat`", "64M"),
    ]:
        elapsed, kilobytes = [], []
        for table in (logs, tenfold):
            if memory:
                elapsed.append(
                    times(bench, through_mount(bench, f"--memory {memory} {table}", f"cat mnt/*; {peak} > peak"))
                )
            else:
                elapsed.append(times(bench, bench.command(f"command time -f %M -o peak splitfs cat {table}")))
            kilobytes.append(int((bench.work / "peak").read_text()))
        growth = statistics.median(elapsed[1]) / statistics.median(elapsed[0])
        cells = [*map(seconds, elapsed), f"{growth:.1f}x", *(f"{size >> 10} MiB" for size in kilobytes)]
        print(f"| {name}{f', `--memory {memory}`' if memory else ''} | {' | '.join(cells)} |", flush=True)
