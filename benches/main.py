"""Benchmarks of splitfs. Run them through scripts/bench, which installs the peers."""

import argparse
import sys
from pathlib import Path

import chart
import compare
import peers
import width
from harness import Bench


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "suite",
        nargs="?",
        default="peers",
        choices=["peers", "width", "scale"],
        help="peers: against other tools; width: every option and shape; scale: ten times the rows",
    )
    parser.add_argument("--binary", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--work", type=Path, required=True, help="where generated data is kept (several GB)")
    parser.add_argument("--rounds", type=int, default=7, help="times that each pair is run")
    parser.add_argument("--size", type=float, default=1, help="scales the number of rows")
    parser.add_argument("--only", default="", help="run only the lines whose name contains this")
    parser.add_argument("--tables", type=Path, help="use the Zebra tables logs, wide and nested in this directory")
    parser.add_argument("--chart", type=Path, help="draw the peers' ratios in this SVG file")
    parser.add_argument("--baseline", type=Path, help="time peers and width beside this other build of splitfs instead")
    options = parser.parse_args()

    work = options.work.resolve() / f"{options.size:g}{'-given' if options.tables else ''}"
    bench = Bench(options.binary.resolve(), work, options.rounds, options.size, options.only, options.tables)
    if options.baseline:
        compare.run(bench, options.baseline)
    elif options.suite == "peers":
        results = peers.run(bench)
        if options.chart:
            options.chart.write_text(chart.draw(results))
    elif options.suite == "width":
        width.run(bench)
    else:
        width.scale(bench)
    return 0


if __name__ == "__main__":
    sys.exit(main())
