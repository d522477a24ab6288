"""Ways of reading that the shell lacks: read.py mmap|pread|sendfile|seek FILE writes the file to standard output."""

import itertools
import mmap
import os
import random
import sys


def by_mmap(fd: int) -> None:
    with mmap.mmap(fd, 0, access=mmap.ACCESS_READ) as mapped:
        sys.stdout.buffer.write(mapped[:])


def by_pread(fd: int) -> None:
    """Reads pieces of uneven length in a shuffled order, with the kernel's read-ahead off."""
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)
    size, dice = os.fstat(fd).st_size, random.Random(1)
    cuts = sorted({0, size, *(dice.randrange(size) for _ in range(100))})
    pieces = list(itertools.pairwise(cuts))
    dice.shuffle(pieces)
    found = {start: os.pread(fd, end - start, start) for start, end in pieces}
    sys.stdout.buffer.write(b"".join(found[start] for start in sorted(found)) + os.pread(fd, 100, size))


def by_sendfile(fd: int) -> None:
    """Never asks for the size, like BusyBox's cat."""
    while os.sendfile(sys.stdout.fileno(), fd, None, 1 << 20):
        pass


def by_seek(fd: int) -> None:
    """Trusts only the offset of the end."""
    sys.stdout.buffer.write(os.pread(fd, os.lseek(fd, 0, os.SEEK_END), 0))


if __name__ == "__main__":
    ways = {"mmap": by_mmap, "pread": by_pread, "sendfile": by_sendfile, "seek": by_seek}
    ways[sys.argv[1]](os.open(sys.argv[2], os.O_RDONLY))
