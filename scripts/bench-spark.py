"""The measurements of scripts/bench-spark, which sets up what they need."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import AtomicType

import splitfs_spark

CORES = len(os.sched_getaffinity(0))
NULL = r"\N"


def start(scratch: Path) -> SparkSession:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    settings |= {"spark.driver.host": "127.0.0.1", "spark.local.dir": str(scratch)}
    return SparkSession.builder.master(f"local[{CORES}]").config(map=dict(settings)).getOrCreate()


def write_csv(table: str, columns: str, folder: Path) -> None:
    """One file for each core, since Spark cannot cut CSV that may have line ends in its values."""
    folder.mkdir()
    command = [os.environ["SPLITFS"], "cat", table, "--format=csv", f"--null={NULL}", f"--columns={columns}"]
    for split in range(CORES):
        with (folder / f"{split}.csv").open("wb") as out:
            subprocess.run([*command, f"--splits={CORES}", f"--split={split}"], stdout=out, check=True)


def digest(frame: DataFrame) -> tuple[float, tuple[int, int]]:
    """The seconds taken to hash every value, and the count and hash of the rows."""
    began = time.perf_counter()
    ((rows, hashed),) = frame.select(sql.count("*"), sql.sum(sql.hash("*"))).collect()
    return time.perf_counter() - began, (rows, hashed)


def compare(label: str, frames: list[DataFrame], rounds: int) -> None:
    # The first round warms up the JVM.
    results = [[digest(frame) for frame in frames] for _ in range(rounds + 1)]
    answers = {answer for turn in results for _, answer in turn}
    if len(answers) != 1:
        sys.exit(f"bench-spark: the readers disagree on the count and hash of {label}: {answers}")
    ours, theirs = (statistics.median(seconds for seconds, _ in runs) for runs in zip(*results[1:], strict=True))
    print(f"| {label} | {answers.pop()[0]:,} | {ours:.2f} s | {theirs:.2f} s | {theirs / ours:.1f} |", flush=True)


def main(table: str, rounds: int, scratch: Path) -> None:
    spark = start(scratch)
    splitfs_spark.register(spark)

    def load(**options: str) -> DataFrame:
        return spark.read.format("splitfs").options(splits=CORES, **options).load(table)

    # Spark's CSV reader has no nested types or bytes.
    flat = [
        it.name for it in load().schema if isinstance(it.dataType, AtomicType) and it.dataType.typeName() != "binary"
    ]
    if not flat:
        sys.exit(f"bench-spark: {table} has no column that Spark's CSV reader can read")
    write_csv(table, ",".join(flat), scratch / "csv")
    ours = load(columns=",".join(flat))
    # multiLine is slower, so it is used only where a value needs it.
    has_line_ends = spark.read.text(str(scratch / "csv")).count() != ours.count()
    reader = spark.read.options(escape='"', nullValue=NULL, multiLine=has_line_ends, mode="FAILFAST")
    theirs = reader.options(positiveInf="Infinity", negativeInf="-Infinity").csv(str(scratch / "csv"), ours.schema)

    print(f"Spark {spark.version}, local[{CORES}], median of {rounds}\n")
    print("| Columns | Rows | splitfs | Spark's CSV reader | Ratio |\n|---|---|---|---|---|")
    compare(f"{len(flat)}", [ours, theirs], rounds)
    compare(f"1 (`{flat[0]}`)", [load(columns=flat[0]), theirs.select(theirs[0])], rounds)
    spark.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], int(sys.argv[2]), Path(folder))
