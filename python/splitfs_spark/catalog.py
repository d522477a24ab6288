"""Tables made by `CREATE TABLE ... USING splitfs`.

Spark shows a Python source the options of such a table only when it asks for the schema, mixed with the catalog's own
properties. It keeps that schema and gives it to each reader, so the options travel in the metadata of its first field.
"""

import json
from collections.abc import Mapping

from pyspark.sql.types import StructField, StructType

_KEY = "splitfs.options"
_OPTION = "option."


def is_table(options: Mapping[str, str]) -> bool:
    return "provider" in options


def own_options(options: Mapping[str, str]) -> dict[str, str]:
    """Those that the user gave to this source."""
    if not is_table(options):
        return dict(options.items())
    own = {name.removeprefix(_OPTION): value for name, value in options.items() if name.startswith(_OPTION)}
    return own | ({"path": options["path"]} if "path" in options else {})


def with_options(schema: StructType, options: Mapping[str, str]) -> StructType:
    first, *rest = schema.fields
    return StructType([StructField(first.name, first.dataType, first.nullable, {_KEY: json.dumps(options)}), *rest])


def without_options(schema: StructType) -> tuple[StructType, dict[str, str]]:
    """Undoes `with_options`."""
    if not schema.fields or _KEY not in schema.fields[0].metadata:
        return schema, {}
    first, *rest = schema.fields
    plain = StructField(first.name, first.dataType, first.nullable)
    return StructType([plain, *rest]), json.loads(first.metadata[_KEY])
