"""The scenarios of scripts/stress. No time decides whether one passes, except the limit that detects a hang."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import readers
import truth
from mount import ALLOWANCE, BUDGET, MIB, OPEN_FILES, PATIENCE, Failure, Mount, check, feed, import_table, mounted
from readers import Job, Reader

READERS = 64
SPLITS = 100_000
PARTS = 10_000
# Reading once through decodes once to find the size and once for the bytes. The rest is for seeking.
INFLATION_LIMIT = 3


@dataclass(frozen=True)
class Scale:
    """Every text is bigger than the daemon can keep."""

    zebra_bytes: int
    zebra_split_size: str
    text_bytes: int
    # For each random reader. A jump into compressed text costs far more than one into a table.
    zebra_jumps: int
    text_jumps: int
    splits_read: int


FULL = Scale(5 * 10**9, "16M", 500 * 10**6, zebra_jumps=50, text_jumps=5, splits_read=SPLITS)
SMALL = Scale(200 * 10**6, "1M", 40 * 10**6, zebra_jumps=4, text_jumps=2, splits_read=2000)


def in_order(splits: Sequence[Path], count: int) -> list[Job]:
    """Between them they read every split. If the splits are few, several read the same one."""
    return [partial(Reader.sequential, paths=splits[number % len(splits) :: count]) for number in range(count)]


def crowd(mount: Mount, rows: int, in_order_count: int, jumps: int) -> None:
    splits = mount.splits()
    at_random = range(READERS - in_order_count)
    scattered: list[Job] = [partial(Reader.scattered, paths=splits, reads=jumps, seed=n) for n in at_random]
    tally = readers.run(in_order(splits, in_order_count) + scattered)
    tally.check_covers(rows)
    mount.report(
        f"{in_order_count} sequential and {len(scattered)} random readers",
        f"{len(splits)} split{'s' * (len(splits) > 1)}",
        f"{tally.size / 1e6:.0f} MB checked",
        f"longest wait {tally.longest_wait:.1f} s, and {tally.longest_read:.1f} s once sized",
    )


def kill_in_mid_lookup(mount: Mount, rows: int) -> None:
    """Each reader asks for a view of its own, so that each leaves behind work that nobody waits for."""
    views = [mount.root / f"@rows+{number}..{rows // 16}" / "@splits+1" for number in range(READERS)]
    paths = [next(view.iterdir()) for view in views]
    victims = [subprocess.Popen(["cat", path], stdout=subprocess.DEVNULL) for path in paths]
    waiting = sum("request_wait_answer" in Path(f"/proc/{victim.pid}/wchan").read_text() for victim in victims)
    for victim in victims:
        victim.kill()
    for victim in victims:
        check(victim.wait(PATIENCE) in (0, -signal.SIGKILL), "a reader failed before it was killed")
    check(waiting > 0, "no reader was waiting when it was killed")
    tally = readers.run([partial(Reader.sequential, paths=[path]) for path in paths[-4:]])
    end = truth.offset_of_row(rows // 16)
    check({start + size for _, start, size in tally.places} == {end}, "a view ends in the wrong place")
    mount.report(f"{waiting} readers killed while waiting", f"then {tally.size / 1e6:.0f} MB checked")


def zebra(folder: Path, scale: Scale) -> None:
    rows = truth.rows_in(scale.zebra_bytes)
    table = import_table(folder / "table", rows, "--stored-block-size", "1M", "--part-rows", str(rows // 4 + 1))
    stored = sum(path.stat().st_size for path in table.glob("*/part-*"))
    print(f"  {rows} rows, {truth.offset_of_row(rows) / 1e6:.0f} MB of text, {stored / 1e6:.0f} MB stored", flush=True)
    with mounted(table, "--split-size", scale.zebra_split_size) as mount:
        crowd(mount, rows, READERS // 2, scale.zebra_jumps)
    with mounted(table) as mount:
        kill_in_mid_lookup(mount, min(rows, truth.rows_in(10**9)))


def compressed(suffix: str, packer: list[str], folder: Path, scale: Scale) -> None:
    rows, source = truth.rows_in(scale.text_bytes), folder / f"rows.tsv.{suffix}"
    feed(packer, rows, source)
    size = truth.offset_of_row(rows)
    print(f"  {rows} rows, {size / 1e6:.0f} MB of text, {source.stat().st_size / 1e6:.0f} MB stored", flush=True)
    with mounted(source) as mount:
        readers.run(in_order(mount.splits(), 1)).check_covers(rows)
        times = mount.counter("bytes_inflated") / size
        mount.report("once through", f"decoded {times:.2f} times")
        check(1 <= times <= INFLATION_LIMIT, f"reading once must decode the text 1 to {INFLATION_LIMIT} times")
    with mounted(source) as mount:
        crowd(mount, rows, 4, scale.text_jumps)


def many_splits(folder: Path, scale: Scale) -> None:
    rows_each = 3
    table = import_table(folder / "table", SPLITS * rows_each, "--block-size", "64K")
    with mounted(table, "--splits", str(SPLITS)) as mount:
        splits = mount.splits()
        check(len(splits) == SPLITS, f"{len(splits)} splits are listed")
        step = SPLITS // scale.splits_read
        tally = readers.run(in_order(splits[::step], READERS))
        expected = set()
        for number in range(0, SPLITS, step):
            start, end = truth.offset_of_row(number * rows_each), truth.offset_of_row((number + 1) * rows_each)
            expected.add((splits[number].name, start, end - start))
        check(tally.places == expected, "a split has the wrong rows")
        mount.report(f"{SPLITS} splits listed", f"{len(expected)} checked by {READERS} readers")


def many_parts(folder: Path, scale: Scale) -> None:
    rows_each = 5
    table = import_table(folder / "table", PARTS * rows_each, "--part-rows", str(rows_each))
    with mounted(table) as mount:
        check(len(mount.splits()) == PARTS, f"{len(mount.splits())} splits are listed")
        if scale is FULL:
            crowd(mount, PARTS * rows_each, READERS // 2, scale.zebra_jumps)
        splits = sorted((mount.root / f"@splits+{READERS}").iterdir())
        readers.run(in_order(splits, READERS)).check_covers(PARTS * rows_each)
        mount.report(f"{PARTS} parts in {READERS} splits", f"{mount.counter('files_opened')} files opened")


SCENARIOS: dict[str, Callable[[Path, Scale], None]] = {
    "zebra": zebra,
    "gz": partial(compressed, "gz", ["gzip", "-1"]),
    "zst": partial(compressed, "zst", ["zstd", "-q"]),
    "bz2": partial(compressed, "bz2", ["lbzip2"]),
    "splits": many_splits,
    "parts": many_parts,
}


def place_for(scenario: str) -> str | None:
    """A disk can take minutes to sync and then delete tens of thousands of files, so those go in memory if they fit."""
    memory = "/dev/shm"
    fits = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 256 * MIB
    return memory if scenario == "parts" and fits else None


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/stress", description="Puts mounts under load.")
    parser.add_argument("--small", action="store_true", help="smaller tables, as in CI")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"of {', '.join(SCENARIOS)}; default: all")
    arguments = parser.parse_args()
    names, failed = arguments.scenarios or list(SCENARIOS), 0
    if unknown := set(names) - set(SCENARIOS):
        parser.error(f"there is no scenario {min(unknown)}")
    # Being told to end must unmount too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"--memory {BUDGET // MIB}M, peak under {(BUDGET + ALLOWANCE) // MIB} MiB, ulimit -n {OPEN_FILES}")
    for name in names:
        print(name, flush=True)
        with tempfile.TemporaryDirectory(dir=place_for(name)) as folder:
            try:
                SCENARIOS[name](Path(folder), SMALL if arguments.small else FULL)
            except (Failure, OSError, EOFError, subprocess.SubprocessError) as error:
                print(f"  FAILED: {error}", flush=True)
                failed += 1
    print(f"{len(names) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
