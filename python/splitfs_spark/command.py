"""Running the `splitfs` binary, which does all the planning and reading."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, Self

from .errors import SplitfsError

# Spark gives every option a value, so these are told apart by name. The binary judges all the others.
_FLAGS = {
    "merge",
    "row-id",
    "tag-split",
    "tag-path",
    "tag-file",
    "input-header",
    "no-input-header",
    "ragged",
    "no-partitions",
}
# These would change the text that passes from the binary to Arrow.
_RESERVED = {"format", "header", "null"}


def _arguments(name: str, value: str) -> list[str]:
    if name in _RESERVED or (name == "bytes" and value != "text"):
        advice = "; if the first line names the columns, use input-header" if name == "header" else ""
        raise SplitfsError(f"the option {name}={value} is about writing text, and Spark gets typed values{advice}")
    if name not in _FLAGS:
        return [f"--{name}={value}"]
    if value.lower() not in ("true", "false"):
        raise SplitfsError(f"the option {name} must be true or false, not {value!r}")
    if value.lower() == "true":
        return [f"--{name}"]
    return ["--no-input-header"] if name == "input-header" else []


def _local_path(path: str) -> str:
    """As in Hadoop, a `file:` URI has one slash or three, and nothing in it is percent-encoded."""
    local = re.sub(r"^file:(//(localhost)?)?(?=/)", "", path, flags=re.IGNORECASE)
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", local):
        raise SplitfsError(f"{path}: only local paths can be read; mount that filesystem on every node")
    return local


@dataclass(frozen=True)
class View:
    """Some sources under the options of one `spark.read`."""

    binary: str
    sources: list[str]
    options: list[str]
    cat_options: list[str]

    @classmethod
    def from_spark(cls, options: Mapping[str, str]) -> Self:
        given = {name.lower().replace("_", "-"): value for name, value in options.items()}
        paths = ([given.pop("path")] if "path" in given else []) + json.loads(given.pop("paths", "[]"))
        if not paths:
            raise SplitfsError("give load() a path or a list of them, and CREATE TABLE a path but no columns")
        binary = given.pop("binary", os.environ.get("SPLITFS", "splitfs"))
        memory = _arguments("memory", given.pop("memory")) if "memory" in given else []
        view = [argument for name, value in given.items() for argument in _arguments(name, value)]
        return cls(binary, [_local_path(path) for path in paths], ["--format=csv", *view], memory)

    @property
    def nested_bytes_are_base64(self) -> bool:
        return "--bytes=text" not in self.options

    def columns(self) -> list[dict[str, Any]]:
        """Each column's `name` and `ty`."""
        columns: list[dict[str, Any]] = json.loads(self._output("info"))["columns"]
        if not columns:
            raise SplitfsError(f"{self.sources[0]}: it has no named columns; set input-header, or columns to $0,$1")
        return columns

    def plan(self) -> list[bytes]:
        """One line for each split."""
        return self._output("splits").splitlines()

    def csv(self, line: bytes, piece_size: int) -> Generator[bytes, None, None]:
        """The CSV of the split in a line of the plan, in pieces that end anywhere."""
        with self._run(["cat", "--plan=-", *self.options, *self.cat_options], line) as output:
            while piece := output.read(piece_size):
                yield piece

    def _output(self, command: str) -> bytes:
        with self._run([command, "--json", *self.options, "--", *self.sources]) as output:
            return output.read()

    @contextmanager
    def _run(self, arguments: list[str], stdin: bytes = b"") -> Iterator[IO[bytes]]:
        # With only one pipe, neither side can block the other.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as messages:
            given.write(stdin)
            given.seek(0)
            try:
                child = subprocess.Popen(
                    [self.binary, *arguments], stdin=given, stdout=subprocess.PIPE, stderr=messages
                )
            except OSError as error:
                advice = "put splitfs on the PATH of every node, or set the option binary"
                raise SplitfsError(f"cannot run {self.binary}: {error.strerror}; {advice}") from error
            with child:
                assert child.stdout is not None
                try:
                    yield child.stdout
                except BaseException:
                    child.kill()
                    raise
            if child.returncode != 0:
                messages.seek(0)
                message = messages.read().decode(errors="replace").strip()
                raise SplitfsError(message or f"{self.binary} ended with status {child.returncode}")
