"""The data source, installed by pip, on a cluster of two executors that listens only on loopback."""

import json
import random
import re
import shutil
import sys

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from support import (
    SPLITFS,
    WEBLOG,
    assert_is_table,
    assert_same_rows,
    code_block,
    damaged_copy,
    mounted,
    run,
    splitfs,
    table,
)


@pytest.fixture(scope="module")
def spark(splitfs_spark, tmp_path_factory):
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.task.maxFailures": "2",
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        # These JVMs do too little to repay the optimising compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        # The JVM keeps this directory, in which the page's example finds `weblog`.
        patch.chdir(WEBLOG.parent)
        session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    splitfs_spark.register(session)
    yield session
    session.stop()


def load(spark, *paths, **options):
    return spark.read.format("splitfs").options(**options).load(list(map(str, paths)))


def rows_of(frame):
    return [row.asDict(recursive=True) for row in frame.collect()]


def test_the_example_of_the_page(spark):
    names = {"spark": spark}
    exec(code_block("spark.md", "Read", "python"), names)
    assert_same_rows(rows_of(names["visits"]), splitfs("cat", "--format=jsonl", WEBLOG).stdout, WEBLOG)
    pairs = [line.split("\t") for line in splitfs("cat", "--columns=url,ms", WEBLOG).stdout.decode().splitlines()]
    slow = [(url, float(ms)) for url, ms in pairs if ms and float(ms) > 100]
    assert slow
    assert list(map(tuple, names["slow"].collect())) == slow


def test_the_schema(spark):
    assert load(spark, table("all-types")).schema.simpleString() == (
        "struct<t:boolean,i:int,l:bigint,f:float,d:double,s:string,b:binary,r:struct<x:int,y:string>,"
        "m:map<string,string>,c:array<struct<p:bigint,q:string>>,mb:map<string,boolean>>"
    )


@pytest.mark.parametrize(
    "name",
    ["all-types", "awkward-strings", "extreme-numbers", "deep-nesting", "nulls-everywhere", "untyped-map", "zero-rows"],
)
def test_every_value_is_zebras(name, spark):
    assert_is_table(rows_of(load(spark, table(name), splits=2)), name)


@pytest.mark.usefixtures("awkward_weblog")
def test_each_partition_is_a_file_of_the_mount(spark, tmp_path, mnt):
    source = tmp_path / "weblog"
    rows = rows_of(load(spark, source, split_size="16K", row_id=True).withColumn("split", sql.spark_partition_id()))
    numbers = [row.pop("split") for row in rows]
    with mounted(mnt, "--split-size=16K", "--row-id", "--format=jsonl", source) as files:
        texts = [run("cat", file).stdout for file in files]
    assert_same_rows(rows, b"".join(texts), "--row-id", source)
    assert numbers == [number for number, text in enumerate(texts) for _ in text.splitlines()]


def test_several_paths_are_merged_and_pruned(spark):
    paths = [table("sorted-a"), table("sorted-b")]
    frame = load(spark, *paths, merge=True, splits=3, columns="b,k", tag_split=True)
    view = [*paths, "--merge", "--splits=3", "--columns=b,k", "--tag-split"]
    assert frame.columns == ["split_info", "b", "k"]
    assert_same_rows(rows_of(frame), splitfs("cat", "--format=jsonl", *view).stdout, *view)


def test_a_failed_task_is_run_again_and_no_row_is_doubled(spark, tmp_path, mnt):
    # The first read of split 0 dies in the middle of a row, after Spark has had a batch from it.
    wrapper = tmp_path / "splitfs"
    wrapper.write_text(f"""#!/bin/bash
        [[ $1 == cat ]] || exec {SPLITFS} "$@"
        line=$(cat)
        echo "${{line%%,*}}" >> {tmp_path}/reads
        if [[ $line == '{{"index":0,'* ]] && mkdir {tmp_path}/failed; then
            {SPLITFS} "$@" <<< "$line" | head -c 4900000
            kill -KILL $$
        fi
        exec {SPLITFS} "$@" <<< "$line"
    """)
    wrapper.chmod(0o755)
    sources = [WEBLOG] * 5
    with mounted(mnt, "--split-rows=90000", "--row-id", "--format=jsonl", *sources) as files:
        wanted = run("cat", *files).stdout
    rows = load(spark, *sources, split_rows=90_000, row_id=True, binary=str(wrapper)).toArrow().to_pylist()
    assert sorted((tmp_path / "reads").read_text().split()) == ['{"index":0', '{"index":0', '{"index":1']
    assert_same_rows(rows, wanted, "--row-id", *sources)


def test_damage_fails_the_job_with_the_binarys_message(spark, tmp_path):
    damaged_copy(tmp_path / "weblog")
    message = splitfs("cat", tmp_path / "weblog", check=False).stderr.decode().strip()
    assert "Request/part-2" in message
    with pytest.raises(PySparkException, match=re.escape(message)):
        load(spark, tmp_path / "weblog").count()


def test_a_path_may_be_a_uri(spark):
    for start in ["file:", "file://", "file://localhost"]:
        assert load(spark, f"{start}{table('sorted-a')}").schema == load(spark, table("sorted-a")).schema
    with pytest.raises(PySparkException, match="only local paths"):
        load(spark, "hdfs://namenode/table")


@pytest.mark.parametrize("place", ["OPTIONS (splits '2', path '{}')", "OPTIONS (splits '2') LOCATION '{}'"])
def test_a_table_of_the_catalog(place, spark, tmp_path):
    source = tmp_path / "a b%20c"
    shutil.copytree(table("all-types"), source)
    spark.sql(f"CREATE TABLE archive USING splitfs {place.format(source)}")
    try:
        assert_is_table(rows_of(spark.sql("SELECT * FROM archive")), "all-types")
        assert spark.table("archive").rdd.getNumPartitions() == 2
    finally:
        spark.sql("DROP TABLE archive")
    assert splitfs("verify", source).returncode == 0


def test_sparks_own_csv_reads_back_under_any_plan(spark, tmp_path):
    dice = random.Random(12)
    parts = ['"', '"', "\\", "\\", ",", "\n", "\r\n", "\t", ";", "'", "#", "é", "1,ghost", "words"]
    # Spark's writer trims blanks, so no value starts or ends with one.
    values = ["".join(dice.choices(parts, k=dice.randrange(6))).strip() for _ in range(3000)]
    values += ['5"', '\\"', '"\\', '","', "C:\\dir\\", "", None] * 3
    rows = [{"id": str(n), "a": a, "b": b} for n, (a, b) in enumerate(zip(values, reversed(values), strict=True))]
    frame = spark.createDataFrame([tuple(row.values()) for row in rows], "id string, a string, b string")
    frame.repartition(3).write.csv(str(tmp_path / "out"), header=True)

    def read(*options, **arguments):
        output = splitfs("cat", "--format=jsonl", *options, **arguments).stdout
        return sorted(map(json.loads, output.splitlines()), key=lambda row: int(row["id"]))

    for plan in ["--split-size=97", "--split-size=4K", "--splits=2", "--splits=41", "--split-rows=7"]:
        assert read("--input-header", plan, tmp_path / "out") == rows
        saved = splitfs("splits", "--json", "--input-header", plan, tmp_path / "out").stdout
        assert read("--plan=-", input=saved) == rows
