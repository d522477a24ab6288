"""The data source: the driver plans once, and each task reads one line of that plan."""

import json
from collections.abc import Iterator
from contextlib import closing

import pyarrow as pa  # type: ignore[import-untyped]
from pyspark.sql import SparkSession
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.types import StructType

from . import catalog
from .batches import batches
from .command import View
from .errors import SplitfsError
from .kinds import record_of

# Enough CSV to hide the fixed cost of a batch, even with hundreds of columns.
PIECE_SIZE = 4 << 20


class SplitfsReader(DataSourceReader):
    """Reads a view as its sources are now."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.row = record_of(view.columns(), view.nested_bytes_are_base64)

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(line) for line in self.view.plan()]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        line = json.loads(partition.value)
        split = ", ".join([f"split {line['index']}", *(segment["path"] for segment in line["segments"][:1])])
        with closing(self.view.csv(partition.value, PIECE_SIZE)) as pieces:
            yield from batches(pieces, self.row, split)


class SplitfsDataSource(DataSource):
    """The format `splitfs`. Its options are those of the command line, without the leading dashes."""

    @classmethod
    def name(cls) -> str:
        return "splitfs"

    def schema(self) -> StructType:
        options = catalog.own_options(self.options)
        struct = SplitfsReader(View.from_spark(options)).row.struct
        return catalog.with_options(struct, options) if catalog.is_table(self.options) else struct

    def reader(self, schema: StructType) -> SplitfsReader:
        schema, saved = catalog.without_options(schema)
        given = catalog.own_options(self.options)
        has_path = "path" in given or "paths" in given
        reader = SplitfsReader(View.from_spark(given if has_path else saved | given))
        if reader.row.struct != schema:
            raise SplitfsError(
                f"the source has the schema {reader.row.struct.simpleString()}, not {schema.simpleString()}: "
                "load it again if it has changed, and choose columns with the option columns, not with schema()"
            )
        return reader


def register(spark: SparkSession) -> None:
    """Makes `spark.read.format("splitfs")` work in this session."""
    spark.dataSource.register(SplitfsDataSource)
