"""Running commands and mounts, and timing two things side by side."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

TIMEOUT = 600
Timed = Callable[[], float]
"""Does some work, and returns the seconds that count."""


class DifferentRowsError(Exception):
    """Two tools that are being compared did not do the same work."""


@dataclass
class Result:
    work: str
    peer: str
    target: float
    ours: list[float]
    theirs: list[float]

    @property
    def ratios(self) -> list[float]:
        return sorted(theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=True))

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)


@dataclass
class Bench:
    binary: Path
    work: Path
    rounds: int
    size: float
    only: str
    given_tables: Path | None

    def __post_init__(self) -> None:
        self.mountpoint.mkdir(parents=True, exist_ok=True)

    @property
    def mountpoint(self) -> Path:
        return self.work / "mnt"

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """A file or directory that is generated once, and never left half made."""
        path = self.work / name
        if not path.exists():
            print(f"generating {name}", file=sys.stderr)
            partial = self.work / "partial" / name
            remove(partial.parent)
            partial.parent.mkdir()
            make(partial)
            partial.rename(path)
            os.sync()
        return path

    def shell(self, command: str, capture: bool = False) -> bytes:
        """Runs a pipeline in the work directory, with the binary under test as `splitfs`. Output is discarded."""
        environment = os.environ | {
            "PATH": f"{self.binary.parent}:{os.environ['PATH']}",
            "XDG_CACHE_HOME": str(self.work / "cache"),
            "LC_ALL": "C",
        }
        output = subprocess.PIPE if capture else subprocess.DEVNULL
        # `timeout` does the waiting, because Python's own polls, which would round short times up.
        words = ["timeout", str(TIMEOUT), "bash", "-eo", "pipefail", "-c", command]
        return subprocess.run(words, cwd=self.work, env=environment, stdout=output, check=True).stdout

    def command(self, command: str) -> Timed:
        return timed(lambda: self.shell(command))

    def digest(self, command: str) -> bytes:
        return self.shell(f"{{ {command}; }} | cksum", capture=True)

    def forget_index(self) -> None:
        remove(self.work / "cache")

    @contextmanager
    def unmounting(self) -> Iterator[Path]:
        """Whatever is mounted inside this is unmounted after it."""
        try:
            yield self.mountpoint
        finally:
            if os.path.ismount(self.mountpoint):
                self.shell("splitfs unmount mnt 2>/dev/null || fusermount3 -u mnt")

    def race(self, work: str, peer: str, target: float, ours: Timed, *theirs: Timed) -> Result:
        """Runs both sides in turn, after one round to warm up. A peer with several ways gets its fastest."""
        ours()
        best = min(theirs, key=lambda way: min(way(), way())) if len(theirs) > 1 else theirs[0]
        best()
        result = Result(work, peer, target, [], [])
        for number in range(self.rounds):
            sides = [(result.ours, ours), (result.theirs, best)]
            for times, side in sides if number % 2 else reversed(sides):
                times.append(side())
        return result


def timed(work: Callable[[], object]) -> Timed:
    def run() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return run


def same(what: str, ours: object, theirs: object) -> None:
    if ours != theirs:
        raise DifferentRowsError(f"{what}: splitfs gave {ours!r:.200}, and its peer {theirs!r:.200}")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def quote(word: object) -> str:
    return shlex.quote(str(word))


def seconds(times: list[float]) -> str:
    median = statistics.median(times)
    return f"{median * 1000:.1f} ms" if median < 0.1 else f"{median:.2f} s"
