"""The CSV that splitfs writes, as Arrow batches.

CSV is the format that Arrow parses fastest. It loses nothing: null is an empty field, the empty string is `""`, and
bytes are written as they are.
"""

import codecs
from collections.abc import Iterable, Iterator

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.csv  # type: ignore[import-untyped]

from .errors import SplitfsError
from .kinds import MISFITS, Kind, Record

_SHOWN_BYTES = 200


def whole_rows(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Cuts CSV again at the ends of rows. Arrow's streaming reader would refuse a row longer than its block."""
    held: list[bytes | memoryview] = []
    quotes = 0
    for piece in pieces:
        quotes += piece.count(b'"')
        # A line end is a row's end if the quotes before it are even in number.
        end, before = len(piece), quotes
        while (line_end := piece.rfind(b"\n", 0, end)) >= 0:
            before -= piece.count(b'"', line_end, end)
            if before % 2 == 0:
                yield b"".join([*held, memoryview(piece)[: line_end + 1]])
                held = [piece[line_end + 1 :]]
                break
            end = line_end
        else:
            held.append(piece)
    if any(held):
        raise SplitfsError("the output of splitfs ends in the middle of a row")


def batches(pieces: Iterable[bytes], row: Record, split: str) -> Iterator[pa.RecordBatch]:
    """One batch for each piece in which a row ends. `split` names their origin in errors."""
    schema = pa.schema(row.arrow_type)
    for text in whole_rows(pieces):
        try:
            table = _fields(text, len(row.fields))
        except pa.ArrowInvalid as error:
            raise SplitfsError(f"{split}: a row does not fit the columns: {error}") from None
        for fields in table.to_batches():
            columns = zip(row.fields, fields.columns, strict=True)
            yield pa.record_batch([_convert(texts, name, kind, split) for (name, kind), texts in columns], schema)


def _fields(text: bytes, count: int) -> pa.Table:
    if text.startswith(codecs.BOM_UTF8):
        # Arrow drops one, and this one is part of a value.
        text = codecs.BOM_UTF8 + text
    names = list(map(str, range(count)))
    return pyarrow.csv.read_csv(
        pa.BufferReader(text),
        # Spark gives a task one core.
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.binary()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )


def _convert(texts: pa.BinaryArray, name: str, kind: Kind, split: str) -> pa.Array:
    try:
        return kind.from_text(texts)
    except MISFITS:
        shown = repr(_first_misfit(texts, kind)[:_SHOWN_BYTES]).removeprefix("b")
        raise SplitfsError(f"{split}: column {name}: {shown} does not fit {kind.spark_type.simpleString()}") from None


def _first_misfit(texts: pa.BinaryArray, kind: Kind) -> bytes:
    while (half := len(texts) // 2) > 0:
        try:
            kind.from_text(texts[:half])
            texts = texts[half:]
        except MISFITS:
            texts = texts[:half]
    return texts[0].as_py() or b""
