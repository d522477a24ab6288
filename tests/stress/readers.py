"""Readers, each a process, that compare every byte that they get with the truth."""

import multiprocessing
import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path

import truth
from mount import PATIENCE, Failure, check

STEP = 256 << 10

_FORK = multiprocessing.get_context("fork")


@dataclass
class Tally:
    size: int = 0
    longest_wait: float = 0
    # Of those, the longest for a split that was already sized.
    longest_read: float = 0
    # Where in the table's text each split that was opened starts, and its size.
    places: set[tuple[str, int, int]] = field(default_factory=set)

    def check_covers(self, rows: int) -> None:
        """In name order, the splits are the whole text, with nothing missing or doubled."""
        end = 0
        for name, start, size in sorted(self.places):
            check(start == end, f"{name} starts at byte {start} of the text, not at {end}")
            end += size
        check(end == truth.offset_of_row(rows), f"the splits end at byte {end}, not {truth.offset_of_row(rows)}")


class Reader:
    def __init__(self, answered: Callable[[], None]) -> None:
        self.tally, self.answered, self.asked = Tally(), answered, time.monotonic()

    def pread(self, fd: int, length: int, offset: int) -> bytes:
        began = time.monotonic()
        text, now = os.pread(fd, length, offset), time.monotonic()
        self.tally.longest_read = max(self.tally.longest_read, now - began)
        self.tally.size += len(text)
        self.tally.longest_wait, self.asked = max(self.tally.longest_wait, now - self.asked), now
        self.answered()
        return text

    @contextmanager
    def opened(self, path: Path) -> Iterator[tuple[int, int, Callable[[int, int], None]]]:
        """Gives the descriptor, the size, and a way to read and check a range."""

        def compare(offset: int, length: int) -> None:
            expected = truth.read(start + offset, min(length, size - offset))
            check(self.pread(fd, length, offset) == expected, f"{path.name}: wrong bytes in {length} at {offset}")

        with path.open("rb", buffering=0) as file:
            fd, size, start = file.fileno(), os.fstat(file.fileno()).st_size, 0
            # The first row says where the split claims to be. `check_covers` holds it to that.
            if size:
                start = truth.offset_of_row(truth.row_of(self.pread(fd, 32, 0)))
                self.tally.places.add((path.name, start, size))
            yield fd, size, compare

    def sequential(self, paths: Sequence[Path]) -> None:
        for path in paths:
            with self.opened(path) as (_, size, compare):
                for offset in range(0, size + 1, STEP):
                    compare(offset, STEP)

    def scattered(self, paths: Sequence[Path], reads: int, seed: int) -> None:
        dice = random.Random(seed)
        for _ in range(reads):
            with self.opened(dice.choice(paths)) as (fd, size, compare):
                offset, length = dice.randint(0, size), dice.randint(1, STEP)
                # Otherwise the kernel might answer for the daemon.
                os.posix_fadvise(fd, offset, length, os.POSIX_FADV_DONTNEED)
                compare(offset, length)


Job = Callable[[Reader], None]


def run(jobs: Sequence[Job]) -> Tally:
    """Runs all the jobs at once. It fails as soon as one does, or one has had no answer for too long."""
    answered = _FORK.RawArray("d", [time.monotonic()] * len(jobs))
    start = _FORK.Barrier(len(jobs))

    def work(number: int, results: Connection) -> None:
        start.wait()
        reader = Reader(lambda: answered.__setitem__(number, time.monotonic()))
        try:
            jobs[number](reader)
            results.send(reader.tally)
        except (Failure, OSError, ValueError) as error:
            results.send(f"reader {number}: {error}")

    total, running, processes = Tally(), {}, []
    try:
        for number in range(len(jobs)):
            ours, theirs = _FORK.Pipe(duplex=False)
            processes.append(_FORK.Process(target=work, args=(number, theirs)))
            processes[-1].start()
            theirs.close()
            running[ours] = number
        while running:
            ready = wait(list(running), timeout=1)
            for results in [results for results in running if results in ready]:
                tally = results.recv()
                check(isinstance(tally, Tally), str(tally))
                total.size += tally.size
                total.longest_wait = max(total.longest_wait, tally.longest_wait)
                total.longest_read = max(total.longest_read, tally.longest_read)
                total.places |= tally.places
                del running[results]
            stalled = [number for number in running.values() if time.monotonic() > answered[number] + PATIENCE]
            check(not stalled, f"readers {stalled} have had no answer for {PATIENCE} s")
        for process in processes:
            process.join()
    finally:
        for process in processes:
            process.kill()
    return total
