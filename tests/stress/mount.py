"""The binary under test: making tables with it, and a mount with its measurements."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import truth

SPLITFS = os.environ["SPLITFS"]
MIB = 1 << 20
BUDGET = 64 * MIB
# Code, stacks and the allocator's own waste are outside the budget.
ALLOWANCE = 64 * MIB
OPEN_FILES = 1024
# Only a hang takes this many seconds.
PATIENCE = 180


class Failure(Exception):
    pass


def check(condition: bool, message: str) -> None:
    if not condition:
        raise Failure(message)


def feed(command: list[str], rows: int, output: Path = Path(os.devnull)) -> None:
    """Runs a command with the first `rows` rows as its input."""
    with output.open("wb") as out, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=out) as child:
        assert child.stdin
        child.stdin.writelines(truth.stream(rows))
    check(child.returncode == 0, f"{command[0]} ended with status {child.returncode}")


def import_table(table: Path, rows: int, *options: str) -> Path:
    schema = ["--schema", truth.SCHEMA, "--storage", truth.STORAGE]
    feed([SPLITFS, "import", *schema, *options, "--input-format", "tsv", "-", str(table)], rows)
    return table


class Mount:
    def __init__(self, root: Path, pid: int) -> None:
        self.root, self.pid, self.began = root, pid, time.monotonic()

    def splits(self) -> list[Path]:
        return sorted(self.root.iterdir(), key=str)

    def counter(self, name: str) -> int:
        return int(json.loads(os.getxattr(self.root, "user.splitfs.stats"))[name])

    def status(self, field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0])

    def report(self, title: str, *figures: str) -> None:
        """Prints the figures so far, and checks the peak of memory."""
        peak = self.status("VmHWM") << 10
        ticks = Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]
        cpu = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        cost = f"{time.monotonic() - self.began:.1f} s, daemon CPU {cpu:.1f} s, peak memory {peak / MIB:.0f} MiB"
        print(f"  {title}: {', '.join([*figures, cost])}", flush=True)
        check(peak < BUDGET + ALLOWANCE, f"the peak of memory is over {(BUDGET + ALLOWANCE) // MIB} MiB")


@contextmanager
def mounted(source: Path, *options: str) -> Iterator[Mount]:
    """A cold mount beside `source`. Its daemon must log nothing, and end well when it is unmounted."""
    root, log = source.parent / "mnt", source.parent / "log"
    root.mkdir(exist_ok=True)
    limited = ["sh", "-c", f'ulimit -n {OPEN_FILES} && exec "$@"', "sh"]
    command = [SPLITFS, "mount", "-f", "--no-cache", "--memory", str(BUDGET), *options, str(source), str(root)]
    with log.open("wb") as errors:
        daemon = subprocess.Popen([*limited, *command], stderr=errors)
    try:
        mount = Mount(root, daemon.pid)
        while not os.path.ismount(root):
            check(daemon.poll() is None and time.monotonic() < mount.began + PATIENCE, "the mount failed")
            time.sleep(0.01)
        yield mount
        subprocess.run([SPLITFS, "unmount", root], check=True)
        check(daemon.wait(PATIENCE) == 0, "the daemon ended badly")
        check(log.stat().st_size == 0, "the daemon logged a fault")
    finally:
        # This also frees any reader that waits for it.
        daemon.kill()
        daemon.wait()
        subprocess.run([SPLITFS, "unmount", root], check=False, stderr=subprocess.DEVNULL)
        sys.stderr.write(log.read_text()[-2000:])
