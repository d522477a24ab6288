"""Runs the examples in the manual.

Each `console` block is a transcript: lines that start with `$ ` are commands, continued by a trailing backslash or by
`> ` lines, and the others are their output, in which `...` stands for any lines. A page's blocks run in one shell, in a
directory that is shown as /data and holds the demo table as `weblog` and an empty `mnt`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARK = "@@@ next command @@@"
APPLICATION = "application_1700000000000_0001"


def transcript(page):
    steps = []
    for block in re.findall(r"^```console\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL):
        for line in block.splitlines():
            if line.startswith("$ "):
                steps.append([line[2:], []])
            elif not steps[-1][1] and steps[-1][0].endswith("\\"):
                steps[-1][0] += "\n" + line.removeprefix("> ")
            elif not steps[-1][1] and (line.startswith("> ") or line == ">"):
                steps[-1][0] += "\n" + line[2:]
            else:
                steps[-1][1].append(line)
    return steps


def comparable(lines):
    """Without blank lines, trailing blanks, and the modes, owners and times that `ls -l` shows."""
    listed = re.compile(r"^-r\S{8} 1 \S+ \S+ +(\d+) \w{3} +\d+ +[\d:]+ ")
    return [listed.sub(r"\1 ", line.rstrip()) + "\n" for line in lines if line.strip()]


def run(script, directory):
    shutil.copytree(ROOT / "demo/weblog", directory / "weblog")
    shutil.copytree(ROOT / "tests/data/yarn" / APPLICATION, directory / APPLICATION)
    (directory / "mnt").mkdir()
    path = [str(Path(os.environ["SPLITFS"]).parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    environment = os.environ | {
        "PATH": ":".join(path),
        "XDG_CACHE_HOME": str(directory / ".cache"),
        "LC_ALL": "C.UTF-8",
    }
    try:
        done = subprocess.run(
            ["timeout", "300", "bash", "-c", script],
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    finally:
        left = subprocess.run([os.environ["SPLITFS"], "unmount", directory / "mnt"], capture_output=True, check=False)
    assert left.returncode != 0, "the examples left a mount"
    return done.returncode, done.stdout.decode().replace(str(directory), "/data")


@pytest.mark.parametrize("page", [page for page in PAGES if transcript(page)], ids=lambda page: page.name)
def test_transcripts(page, tmp_path):
    steps = transcript(page)
    _, output = run("".join(f'{command}\necho "{MARK}$?"\n' for command, _ in steps), tmp_path)
    results = re.findall(rf"(.*?){MARK}(\d+)\n", output, re.DOTALL)
    assert len(results) == len(steps), output
    for (command, expected), (found, status) in zip(steps, results, strict=True):
        pattern = "".join(r"(.*\n)*?" if line == "...\n" else re.escape(line) for line in comparable(expected))
        assert re.fullmatch(pattern, "".join(comparable(found.splitlines()))), f"$ {command}\n{found}"
        shows_an_error = any(re.match(r"(splitfs|ls|wc): ", line) for line in expected)
        assert (status != "0") == shows_an_error, f"$ {command}: status {status}"


@pytest.mark.parametrize("page", sorted(ROOT.glob("man/*.1")), ids=lambda page: page.name)
def test_man_page_examples(page, tmp_path):
    examples = "".join(re.findall(r"^\.EX\n(.*?)^\.EE$", page.read_text(), re.MULTILINE | re.DOTALL))
    assert "splitfs" in examples
    script = examples.replace(r"\-", "-").replace(r"\(aq", "'").replace(r"\e", "\\")
    status, output = run(f"set -eo pipefail\n{script}", tmp_path)
    assert status == 0, output[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_readme_shows_the_demo():
    shown = subprocess.run(["timeout", "300", ROOT / "scripts/demo"], capture_output=True, text=True, check=True).stdout
    readme = [line for command, output in transcript(ROOT / "README.md") for line in [f"$ {command}", *output]]
    assert comparable(shown.splitlines()) == comparable(readme)
