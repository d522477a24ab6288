"""Zebra and text tables in Spark, with one partition for each split.

splitfs_spark.register(spark)
spark.read.format("splitfs").load("/archive/weblog")
"""

from .errors import SplitfsError
from .source import SplitfsDataSource, register

__all__ = ["SplitfsDataSource", "SplitfsError", "register"]
