"""Fixtures that several test files use."""

import importlib
import itertools
import math
import os
import shutil
import sys

import pytest

pytest.register_assert_rewrite("support")

from support import ROOT, SPLITFS, csv_line, run, splitfs, write_pig_schema  # noqa: E402

STRINGS = ["plain", "", None, " ", " padded ", "NA", "null", "NaN", r"\N", "007", "a,b", '"', '"quoted"', "back\\"]
STRINGS += ["tab\t", "two\nlines", "\n", "cr\r", "cr\r\nlf", "\ufeffbom", "nul\0", "é\U0001f600\u2028", "#", "'"]


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    assert SPLITFS.is_file(), f"{SPLITFS} is missing: build it, or set $SPLITFS"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPLITFS", str(SPLITFS))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PARALLEL_HOME", str(tmp_path_factory.mktemp("parallel")))
        patch.delenv("RUST_LOG", raising=False)
        yield


@pytest.fixture
def mnt(tmp_path):
    """An empty directory, which is left unmounted even if the test fails."""
    path = tmp_path / "mnt"
    path.mkdir()
    yield path
    if os.path.ismount(path):
        splitfs("unmount", path)


@pytest.fixture
def awkward_weblog(tmp_path):
    """Makes a `weblog` with the demo's columns and awkward values, and returns its rows.

    Cut at 16K, its first split is empty, and so are some in the middle.
    """
    values = {
        "ts": ("long", [2**63 - 1, -(2**63), 2**53 + 1, 0, None]),
        "ip": ("string", STRINGS),
        "method": ("string", STRINGS[1:]),
        "url": ("string", [*STRINGS, "/"]),
        "status": ("int", [2**31 - 1, -(2**31), None]),
        "size": ("long", [None, 1]),
        "ms": ("double", [math.nan, math.inf, -math.inf, -0.0, 5e-324, 0.1 + 0.2, None]),
        "agent": ("string", STRINGS[::-1][1:]),
    }
    cycles = [itertools.cycle(some) for _, some in values.values()]
    rows = [dict(zip(values, map(next, cycles), strict=True)) for _ in range(600)]
    rows[300]["url"] = "long\n" * 12_000
    rows[-1] = dict.fromkeys(values)

    folder = tmp_path / "weblog"
    write_pig_schema(folder, {name: ty for name, (ty, _) in values.items()})
    (folder / "part-0.csv").touch()
    (folder / "part-1.csv").write_bytes(b"".join(csv_line(row.values()) for row in rows))
    is_empty = [
        b'"rows":0' in line
        for line in splitfs("splits", "--json", "--resolve", "--split-size=16K", folder).stdout.splitlines()
    ]
    assert is_empty[0]
    assert any(is_empty[2:-1])
    return rows


@pytest.fixture(scope="session")
def splitfs_spark(tmp_path_factory):
    """The package as pip installs it, for this process and those that it starts."""
    folder = tmp_path_factory.mktemp("package")
    shutil.copytree(ROOT / "python", folder / "source", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site", folder / "source")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "site")
        patch.setenv("PYTHONPATH", str(folder / "site"))
        yield importlib.import_module("splitfs_spark")
