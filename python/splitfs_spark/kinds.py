"""The types of splitfs: what each is in Spark, and how to build its Arrow array.

A column arrives as the text of its CSV fields. Nested ones hold JSON, whose members are then gathered level by level,
so that every scalar is converted in bulk, by Arrow, from the digits that splitfs wrote.
"""

import base64
import io
import json
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
import pyarrow.json  # type: ignore[import-untyped]
from pyspark.sql import types as spark
from pyspark.sql.pandas.types import to_arrow_type

# What is raised for a value that does not fit. Arrow's own errors derive from these.
MISFITS = (ValueError, TypeError, LookupError)

# A number is kept as its digits, in `bytes` to tell it from a string. By way of a Python float, a 32-bit float
# would be rounded twice and a decimal cut short.
_JSON = json.JSONDecoder(parse_int=str.encode, parse_float=str.encode)


class Kind(ABC):
    """A type. Its methods raise one of `MISFITS` rather than make a value null."""

    # Whether Arrow's JSON reader either gives exactly this type's values or fails.
    suits_arrow_json = False

    def __init__(self, spark_type: spark.DataType) -> None:
        self.spark_type = spark_type

    @cached_property
    def arrow_type(self) -> pa.DataType:
        return to_arrow_type(self.spark_type)

    @abstractmethod
    def from_text(self, texts: pa.BinaryArray) -> pa.Array:
        """The values of CSV fields."""

    def from_json(self, values: list[Any]) -> pa.Array:
        """The values of parsed JSON."""
        return self.from_text(pa.array(values, pa.binary()))


def _require_one_of(texts: pa.BinaryArray, spellings: list[bytes]) -> None:
    if not set(pc.unique(texts).to_pylist()) <= {None, *spellings}:
        raise ValueError(f"expected one of {spellings}")


class Bool(Kind):
    suits_arrow_json = True

    def from_text(self, texts: pa.BinaryArray) -> pa.Array:
        _require_one_of(texts, [b"true", b"false"])
        return texts.cast(pa.bool_())

    def from_json(self, values: list[Any]) -> pa.Array:
        return pa.array(values, pa.bool_())


class Integer(Kind):
    suits_arrow_json = True

    def from_text(self, texts: pa.BinaryArray) -> pa.Array:
        # Arrow would read the string 0xffffffff as -1. The copy leaves out whatever else shares a slice's buffer.
        characters = np.frombuffer(pa.concat_arrays([texts]).buffers()[2], np.uint8)
        if characters.max(initial=0) > ord("9"):
            raise ValueError("expected digits")
        return texts.cast(self.arrow_type)


class Real(Kind):
    def __init__(self, spark_type: spark.DataType) -> None:
        super().__init__(spark_type)
        # Arrow's JSON reader would make a double that is too big for a float infinite.
        self.suits_arrow_json = spark_type == spark.DoubleType()

    def from_text(self, texts: pa.BinaryArray) -> pa.Array:
        numbers = texts.cast(self.arrow_type)
        _require_one_of(texts.filter(pc.invert(pc.is_finite(numbers))), [b"NaN", b"Infinity", b"-Infinity"])
        return numbers


class String(Kind):
    suits_arrow_json = True

    def from_text(self, texts: pa.BinaryArray) -> pa.Array:
        return texts.cast(pa.string())


class Bytes(Kind):
    def __init__(self, base64_in_json: bool) -> None:
        super().__init__(spark.BinaryType())
        self.base64_in_json = base64_in_json

    def from_text(self, texts: pa.BinaryArray) -> pa.Array:
        return texts

    def from_json(self, values: list[Any]) -> pa.Array:
        _require_type(values, str)
        if self.base64_in_json:
            values = [value and base64.b64decode(value, validate=True) for value in values]
        return pa.array(values, pa.binary())


def _dump(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, list):
        return f"[{','.join(map(_dump, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_dump(key)}:{_dump(member)}" for key, member in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _require_type(values: list[Any], expected: type) -> None:
    if not set(map(type, values)) <= {expected, type(None)}:
        raise TypeError(f"expected a {expected.__name__}")


def _nulls(values: list[Any]) -> pa.BooleanArray | None:
    return pa.array([value is None for value in values]) if None in values else None


def _offsets(containers: list[Any]) -> pa.Int32Array:
    return pa.array(accumulate((len(each) if each else 0 for each in containers), initial=0), pa.int32())


class Nested(Kind):
    """A type that a CSV field holds as JSON."""

    def from_text(self, texts: pa.BinaryArray) -> pa.Array:
        texts, nulls = texts.fill_null(b"null"), texts.null_count
        values = None
        if self.suits_arrow_json:
            # It is the quicker, but refuses "NaN", which JSON can hold only as a string.
            with suppress(pa.ArrowInvalid):
                values = self._parse_with_arrow(texts)
        if values is None:
            values = self.from_json(_JSON.decode(f"[{_join(texts, b',').decode()}]"))
        if (len(values), values.null_count) != (len(texts), nulls):
            raise ValueError("expected one JSON value that is not null")
        return values

    def _parse_with_arrow(self, texts: pa.BinaryArray) -> pa.Array:
        lines = b'{"v":' + _join(texts, b'}\n{"v":') + b"}\n"
        table = pyarrow.json.read_json(
            io.BytesIO(lines),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
            pyarrow.json.ParseOptions(pa.schema({"v": self.arrow_type}), unexpected_field_behavior="error"),
        )
        return table["v"].combine_chunks()


def _join(texts: pa.BinaryArray, separator: bytes) -> bytes:
    joined: bytes = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), separator)[0].as_py()
    return joined


class Untyped(Nested):
    """The values of an untyped map, each as JSON text."""

    def from_json(self, values: list[Any]) -> pa.Array:
        return pa.array([None if value is None else _dump(value) for value in values], pa.string())


class Record(Nested):
    def __init__(self, fields: list[tuple[str, Kind]]) -> None:
        self.is_named = all(name for name, _ in fields)
        self.fields = [(name or f"${place}", kind) for place, (name, kind) in enumerate(fields)]
        self.suits_arrow_json = self.is_named and all(kind.suits_arrow_json for _, kind in fields)
        self.struct = spark.StructType([spark.StructField(name, kind.spark_type) for name, kind in self.fields])
        super().__init__(self.struct)

    def from_json(self, values: list[Any]) -> pa.Array:
        # A record with an unnamed field is written as an array.
        _require_type(values, dict if self.is_named else list)
        keys: list[Any] = [name if self.is_named else place for place, (name, _) in enumerate(self.fields)]
        nulls = _nulls(values)
        if nulls is not None:
            blank = dict.fromkeys(keys)
            values = [blank if value is None else value for value in values]
        if not set(map(len, values)) <= {len(keys)}:
            raise ValueError(f"expected {len(keys)} fields")
        members = [
            kind.from_json(list(map(itemgetter(key), values))) for key, (_, kind) in zip(keys, self.fields, strict=True)
        ]
        return pa.StructArray.from_arrays(members, fields=list(self.arrow_type), mask=nulls)


class Collection(Nested):
    def __init__(self, element: Kind) -> None:
        super().__init__(spark.ArrayType(element.spark_type))
        self.element = element
        self.suits_arrow_json = element.suits_arrow_json

    def from_json(self, values: list[Any]) -> pa.Array:
        _require_type(values, list)
        elements = self.element.from_json(list(chain.from_iterable(filter(None, values))))
        return pa.ListArray.from_arrays(_offsets(values), elements, self.arrow_type, mask=_nulls(values))


class Map(Nested):
    def __init__(self, value: Kind) -> None:
        super().__init__(spark.MapType(spark.StringType(), value.spark_type))
        self.value = value

    def from_json(self, values: list[Any]) -> pa.Array:
        _require_type(values, dict)
        maps = list(filter(None, values))
        keys = pa.array(list(chain.from_iterable(maps)), pa.string())
        items = self.value.from_json(list(chain.from_iterable(map(dict.values, maps))))
        return pa.MapArray.from_arrays(_offsets(values), keys, items, self.arrow_type, mask=_nulls(values))


def record_of(columns: list[dict[str, Any]], base64_in_json: bool) -> Record:
    """The type of a row, from the `columns` of `splitfs info --json`."""

    def kind(ty: Any) -> Kind:
        match ty:
            case "bool":
                return Bool(spark.BooleanType())
            case "int" | "long":
                return Integer(spark.IntegerType() if ty == "int" else spark.LongType())
            case "float" | "double":
                return Real(spark.FloatType() if ty == "float" else spark.DoubleType())
            case "string" | "decimal":
                return String(spark.StringType())
            case "bytes":
                return Bytes(base64_in_json)
            case {"map": "bytes"}:
                return Map(Untyped(spark.StringType()))
            case {"map": value}:
                return Map(kind(value))
            case {"record": []} | {"collection": {"fields": []}}:
                return Untyped(spark.StringType())
            case {"record": fields}:
                return record_of(fields, base64_in_json)
            case {"collection": {"fields": fields}}:
                return Collection(record_of(fields, base64_in_json))
        raise NotImplementedError(f"splitfs has a type that this release of splitfs_spark does not know: {ty}")

    return Record([(column["name"], kind(column["ty"])) for column in columns])
