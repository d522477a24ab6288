"""The text that every table in the stress test holds, computed at any offset without splitfs and without a file.

It is a run of pages. A page is one of a few hundred random templates with the page's number written into each row,
so no two rows are alike, and making a gigabyte takes about a second.
"""

import bisect
import itertools
import random
from collections.abc import Iterator

SCHEMA = "id:long,ip:string,url:string,status:int,size:long,agent:string"
STORAGE = "[id,ip]; [url,agent]; [status,size]"

PAGE_ROWS = 250
TEMPLATES = 251
# An id is the page's number and then the row's, both of fixed width.
FIRST_PAGE = 10_000_000
MARK = b"#" * len(str(FIRST_PAGE))

WORDS = ["amber", "birch", "cedar", "delta", "fjord", "grove", "harbor", "juniper", "kelp", "lagoon", "onyx", "pine"]


def _template(dice: random.Random) -> bytes:
    def row(number: int) -> bytes:
        url = "/".join(dice.choices(WORDS, k=dice.randint(1, 12)))
        status, size = dice.choice((200, 200, 200, 304, 404, 500)), dice.randrange(10 ** dice.randint(1, 6))
        agent = f"{dice.choice(WORDS)}/{dice.randrange(20)}.0 (compatible; synthetic)"
        return MARK + f"{number:03}\t192.0.2.{dice.randrange(256)}\t/{url}\t{status}\t{size}\t{agent}\n".encode()

    return b"".join(map(row, range(PAGE_ROWS)))


_PAGES = [_template(random.Random(seed)) for seed in range(TEMPLATES)]
_STARTS = [0, *itertools.accumulate(map(len, _PAGES))]


def _page(number: int) -> bytes:
    return _PAGES[number % TEMPLATES].replace(MARK, b"%d" % (FIRST_PAGE + number))


def _page_at(offset: int) -> int:
    cycle, rest = divmod(offset, _STARTS[-1])
    return cycle * TEMPLATES + bisect.bisect_right(_STARTS, rest) - 1


def offset_of_row(row: int) -> int:
    page, rest = divmod(row, PAGE_ROWS)
    cycle, template = divmod(page, TEMPLATES)
    text = _PAGES[template]
    return cycle * _STARTS[-1] + _STARTS[template] + (text.index(MARK + b"%03d" % rest) if rest else 0)


def row_of(text: bytes) -> int:
    """The number of the row that `text` starts with."""
    page, rest = divmod(int(text.split(b"\t", 1)[0]), 1000)
    return (page - FIRST_PAGE) * PAGE_ROWS + rest


def rows_in(size: int) -> int:
    """How many rows make at least `size` bytes."""
    return (_page_at(size) + 1) * PAGE_ROWS


def read(offset: int, length: int) -> bytes:
    first = _page_at(offset)
    skip = offset - offset_of_row(first * PAGE_ROWS)
    return b"".join(map(_page, range(first, _page_at(offset + length) + 1)))[skip : skip + length]


def stream(rows: int) -> Iterator[bytes]:
    size, step = offset_of_row(rows), 1 << 20
    return (read(offset, min(step, size - offset)) for offset in range(0, size, step))
