"""Every line of the other suites, timed beside another build of splitfs. Each side gets its best time."""

from collections.abc import Callable
from pathlib import Path

import peers
import width
from harness import Bench, Result, Timed, remove, seconds

Measure = Callable[[Bench], float]


class Alone(Bench):
    """Times only splitfs. The peer runs once, because a race then checks what it has made."""

    def race(self, work: str, peer: str, target: float, ours: Timed, *theirs: Timed) -> Result:
        theirs[0]()
        return Result(work, peer, target, [ours() for _ in range(self.rounds)], [])


def report(name: str, sides: list[Bench], rounds: int, measure: Measure) -> None:
    if sides[0].only not in name:
        return
    times: list[list[float]] = [[], []]
    for number in range(rounds):
        for side in (0, 1) if number % 2 else (1, 0):
            times[side].append(measure(sides[side]))
    ours, theirs = map(min, times)
    print(f"| {name} | {seconds([ours])} | {seconds([theirs])} | {ours / theirs:.2f} |", flush=True)


def run(bench: Bench, baseline: Path) -> None:
    # Commands find it on the PATH, by its name.
    link = bench.work / "baseline" / "splitfs"
    remove(link.parent)
    link.parent.mkdir()
    link.symlink_to(baseline.resolve())
    settings = (bench.work, bench.rounds, bench.size, bench.only, bench.given_tables)
    sides: list[Bench] = [Alone(binary, *settings) for binary in (bench.binary, link)]
    print("| Work | This build | Baseline | Time against it |\n|---|--:|--:|--:|")
    for name, view in width.views(bench):

        def cat(side: Bench, view: str = view) -> float:
            return side.command(f"splitfs cat {view}")()

        def mount(side: Bench, view: str = view) -> float:
            return width.through_mount(side, view)()

        report(f"{name}: `cat`", sides, bench.rounds, cat)
        report(f"{name}: mount", sides, bench.rounds, mount)
    for command in width.COMMANDS:
        for table in width.command_tables(bench):

            def once(side: Bench, command: str = command, table: str = table) -> float:
                return width.time_command(side, command, table)

            report(f"`{command}` of {Path(table).name}", sides, bench.rounds, once)
    for name, race in peers.races():

        def best(side: Bench, name: str = name, race: peers.Race = race) -> float:
            return min(race(side, name).ours)

        report(f"Race: {name}", sides, 1, best)
