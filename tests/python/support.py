"""What the tests share: the binary, test data, the docs' recipes, and exact comparison of values."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/data"
WEBLOG = ROOT / "demo/weblog"
SPLITFS = Path(os.environ.get("SPLITFS", ROOT / "target/release/splitfs")).resolve()
TABLES = sorted(path.parent.name for path in DATA.glob("zebra/*/rows.jsonl"))
TIMEOUT = 120

PIG_TYPES = {"bool": 5, "int": 10, "long": 15, "float": 20, "double": 25, "bytes": 50, "string": 55, "decimal": 70}
PIG_TYPES |= {"map": 100, "record": 110, "collection": 120}


def run(*command, check=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, timeout=TIMEOUT, check=False, **options)
    assert not check or done.returncode == 0, done.stderr.decode(errors="replace")
    return done


def splitfs(*arguments, **options):
    return run(SPLITFS, *arguments, **options)


@contextmanager
def mounted(mountpoint, *arguments):
    splitfs("mount", *arguments, mountpoint)
    try:
        yield sorted(mountpoint.iterdir())
    finally:
        splitfs("unmount", mountpoint)


def table(name):
    return DATA / "zebra" / name / "table"


def damaged_copy(folder):
    """The demo table with a byte changed in its last part. Returns that file."""
    shutil.copytree(WEBLOG, folder)
    part = folder / "Request/part-2"
    data = bytearray(part.read_bytes())
    data[len(data) // 2] ^= 0xFF
    part.write_bytes(data)
    return part


def write_pig_schema(folder, columns):
    """`columns` maps each name to a type's name, or to a pair of that and the columns inside."""

    def schema(columns):
        pairs = {name: ty if isinstance(ty, tuple) else (ty, None) for name, ty in columns.items()}
        fields = [
            {"name": name, "type": PIG_TYPES[ty], "schema": inner and schema(inner)}
            for name, (ty, inner) in pairs.items()
        ]
        return {"fields": fields}

    folder.mkdir(exist_ok=True)
    (folder / ".pig_schema").write_text(json.dumps(schema(columns)))


def csv_line(values):
    def field(value):
        if isinstance(value, str):
            return '"' + value.replace('"', '""') + '"'
        return "" if value is None else json.dumps(value)

    return (",".join(map(field, values)) + "\n").encode()


def code_block(page, heading, language):
    """The first block in that language after a heading of a page in docs/."""
    text = (ROOT / "docs" / page).read_text()
    section = re.split(rf"^#+ {re.escape(heading)}\n", text, flags=re.MULTILINE)[1]
    return re.search(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)[1]


def run_recipe(page, heading, folder, check=True):
    """Runs the commands of a transcript, up to the first that fails."""
    script = []
    for line in code_block(page, heading, "console").splitlines():
        if line.startswith(("$ ", "> ")):
            script.append(line[2:])
        elif script[-1].endswith("\\"):
            script.append(line)
    path = os.pathsep.join([str(SPLITFS.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    # `-e` passes over a failure before `&&`, so it does not do the work of a recipe's own checks.
    return run("bash", "-ec", "\n".join(script), cwd=folder, env=os.environ | {"PATH": path}, check=check)


def _loads(text):
    return json.loads(text, parse_float=Decimal)


def _exact(value, ty, is_json):
    """A value in one form, whichever reader gave it. `is_json` says that it is as `--format jsonl` spells it."""
    if value is None:
        return None
    match ty:
        case "float" if is_json:
            return float(np.float32(str(value)))
        case "double" if is_json:
            return float(value)
        case "bytes":
            return base64.b64decode(value) if is_json else value
        case {"map": "bytes"} if isinstance(value, str):
            return sorted(_loads(value).items())
        case {"map": "bytes"}:
            return sorted((key, it if is_json or it is None else _loads(it)) for key, it in dict(value).items())
        case {"map": inner}:
            return sorted((key, _exact(it, inner, is_json)) for key, it in dict(value).items())
        case {"record": fields}:
            assert list(value) == [field["name"] for field in fields]
            return {field["name"]: _exact(value[field["name"]], field["ty"], is_json) for field in fields}
        case {"collection": {"fields": fields}}:
            return [_exact(it, {"record": fields}, is_json) for it in value]
    return value


def assert_same_rows(rows, jsonl, *view):
    """`rows` are a reader's, as dicts. Their `repr` is compared, which tells -0.0 from 0.0 and 1 from True."""
    ty = {"record": json.loads(splitfs("info", "--json", *view).stdout)["columns"]}
    wanted = [repr(_exact(_loads(line), ty, True)) for line in jsonl.splitlines()]
    assert [repr(_exact(row, ty, False)) for row in rows] == wanted


def assert_is_table(rows, name):
    """`rows` are what Zebra's own reader gave for a table in tests/data."""
    assert_same_rows(rows, table(name).with_name("rows.jsonl").read_bytes(), table(name))
