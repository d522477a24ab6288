"""Seeded, synthetic tables, each as a Polars frame and as a Zebra table with Zebra's own block sizes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import polars as pl
from harness import Bench, quote

WORDS = (  # noqa: SIM905
    "amber basalt cedar delta ember fjord garnet harbor indigo juniper kelp lagoon meadow "
    "nickel onyx pebble quartz river slate tundra umber valley willow xenon yarrow zinc"
).split()


class Dice:
    """Random columns of one length."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.random = np.random.default_rng(1077)

    def below(self, limit: int) -> pl.Series:
        return pl.Series(self.random.integers(0, limit, self.rows))

    def skewed(self, limit: int) -> pl.Series:
        """Small numbers are the commoner, as in real logs."""
        return pl.Series((self.random.random(self.rows) ** 2 * limit).astype(np.int64))

    def pick(self, values: list[str] | list[int], weights: list[float]) -> pl.Series:
        return pl.Series(values).gather(self.random.choice(len(values), self.rows, p=weights))

    def word(self) -> pl.Series:
        return pl.Series(WORDS).gather(self.skewed(len(WORDS)))

    def lognormal(self, median: float, sigma: float) -> npt.NDArray[np.float64]:
        return self.random.lognormal(np.log(median), sigma, self.rows)

    def nulls(self, share: float, values: pl.Series) -> pl.Series:
        return values.set(pl.Series(self.random.random(self.rows) < share), None)


def text(template: str, *columns: pl.Series) -> pl.Series:
    return pl.select(pl.format(template, *columns)).to_series()


def logs(dice: Dice) -> pl.DataFrame:
    def path() -> pl.Series:
        suffix = dice.pick(["html", "png", "js", "css"], [0.5, 0.3, 0.1, 0.1])
        return text("/{}/{}/{}.{}", dice.word(), dice.word(), dice.skewed(45) ** 2, suffix)

    visitor = dice.skewed(65_000)
    systems = ["Windows NT 5.1", "Windows NT 6.1", "X11; Linux x86_64", "Macintosh; Intel Mac OS X 10_6"]
    system = dice.pick(systems, [0.5, 0.25, 0.1, 0.15])
    return pl.DataFrame(
        {
            "ts": dice.below(60).cum_sum() + 1_262_304_000_000,
            "ip": text("10.{}.{}.{}", visitor * 7 % 256, visitor * 13 // 16 % 256, visitor // 256),
            "user_id": dice.nulls(0.3, visitor * 3 + 1_000_000),
            "method": dice.pick(["GET", "POST", "HEAD"], [0.9, 0.08, 0.02]),
            "url": path(),
            "status": dice.pick([200, 304, 404, 301, 500], [0.84, 0.08, 0.04, 0.03, 0.01]).cast(pl.Int32),
            "size": dice.lognormal(4500, 1.3).astype(np.int64),
            "latency": dice.lognormal(20, 0.9).round(3),
            "referrer": dice.nulls(0.35, text("http://{}.example.com{}", dice.word(), path())),
            "agent": text("Mozilla/5.0 ({}) Engine/53{} Browser/{}.0", system, dice.skewed(6), dice.skewed(5) + 1),
        }
    )


def wide(dice: Dice) -> pl.DataFrame:
    kinds: list[Callable[[], pl.Series]] = [
        lambda: dice.skewed(100_000).cast(pl.Int32),
        lambda: dice.below(10**10),
        lambda: (dice.below(10**7) / 100).round(2),
        lambda: text("{}-{}", dice.word(), dice.skewed(1000)),
        lambda: (dice.below(10**4) / 10).cast(pl.Float32),
    ]
    return pl.DataFrame({f"c{number}": dice.nulls(0.05, kinds[number % 5]()) for number in range(100)})


def lists(lengths: pl.Series, member: Callable[[Dice], pl.DataFrame]) -> pl.Series:
    """A list of records for each row, of the given length."""
    members = member(Dice(int(lengths.sum()))).to_struct().implode()
    starts = lengths.cum_sum() - lengths
    return pl.select(pl.lit(members).list.slice(pl.lit(starts), pl.lit(lengths))).to_series()


def maps(lengths: pl.Series, keys: list[str]) -> pl.Series:
    def entries(dice: Dice) -> pl.DataFrame:
        return pl.DataFrame({"key": pl.Series(keys).gather(dice.below(len(keys))), "value": dice.word()})

    by_key = lists(lengths, entries).list.eval(pl.element().sort_by(pl.element().struct.field("key")))
    return by_key.cast(pl.Map(pl.String, pl.String))


def nested(dice: Dice) -> pl.DataFrame:
    def item(dice: Dice) -> pl.DataFrame:
        sku, quantity = text("sku-{}", dice.skewed(2000)), (dice.below(9) + 1).cast(pl.Int32)
        return pl.DataFrame({"sku": sku, "qty": quantity, "price": (dice.below(20_000) / 100 + 1).round(2)})

    latitude, longitude = ((dice.below(2 * limit * 10**4) / 10**4 - limit + 0.002).round(4) for limit in (90, 180))
    geo = pl.DataFrame({"city": dice.word(), "lat": latitude, "lon": longitude}).to_struct()
    user = {"name": text("user{}", dice.skewed(10_000)), "age": (dice.below(60) + 18).cast(pl.Int32), "geo": geo}
    return pl.DataFrame(
        {
            "id": np.arange(dice.rows),
            "user": pl.DataFrame(user).to_struct(),
            "attrs": maps(dice.below(7) + 1, [*WORDS, *["source"] * 8, *["campaign"] * 3]),
            "items": lists(dice.below(7), item),
        }
    )


def escapes(dice: Dice) -> pl.DataFrame:
    """Long strings in which about one byte in twelve must be escaped."""
    line = '\tat {}.{}("C:\\src\\é.java", {})\n'
    traces = [text(line, dice.word(), dice.word(), dice.below(999)) for _ in range(20)]
    return pl.DataFrame({"id": np.arange(dice.rows), "trace": text("{}" * len(traces), *traces)})


def floats(dice: Dice) -> pl.DataFrame:
    """Measurements, which need all their digits."""
    columns = {f"d{number}": dice.lognormal(1, 6) for number in range(6)}
    return pl.DataFrame(columns | {f"f{n}": dice.lognormal(1, 6).astype(np.float32) for n in range(4)})


def big_maps(dice: Dice) -> pl.DataFrame:
    keys = [f"feature_{word}_{number}" for word in WORDS for number in range(200)]
    return pl.DataFrame({"id": np.arange(dice.rows), "features": maps(dice.below(400) + 1, keys)})


def zebra_type(dtype: object) -> str:
    if isinstance(dtype, pl.Struct):
        return f"record({','.join(f'{field.name}:{zebra_type(field.dtype)}' for field in dtype.fields)})"
    if isinstance(dtype, pl.List):
        return f"collection({zebra_type(dtype.inner)})"
    if isinstance(dtype, pl.Map):
        return "map(string)"
    return {"Int32": "int", "Int64": "long", "Float32": "float", "Float64": "double", "String": "string"}[str(dtype)]


@dataclass(frozen=True)
class Shape:
    name: str
    rows: int
    make: Callable[[Dice], pl.DataFrame]
    storage: str = ""

    @property
    def schema(self) -> pl.Schema:
        return self.make(Dice(10)).schema

    @property
    def layout(self) -> str:
        """The options of `splitfs import`."""
        schema = ",".join(f"{name}:{zebra_type(dtype)}" for name, dtype in self.schema.items())
        return f"--schema {quote(schema)} --storage {quote(self.storage)}"

    def given(self, bench: Bench) -> Path | None:
        path = bench.given_tables and bench.given_tables.resolve() / self.name
        return path if path and path.exists() else None

    def parquet(self, bench: Bench) -> Path:
        def make(path: Path) -> None:
            if given := self.given(bench):
                rows = bench.shell(f"splitfs cat --format jsonl {quote(given)}", capture=True)
                frame = pl.read_ndjson(rows, schema=self.schema)
            else:
                frame = self.make(Dice(int(self.rows * bench.size)))
            frame.write_parquet(path, compression="gzip")

        return bench.made(f"{self.name}.parquet", make)

    def table(self, bench: Bench) -> str:
        """The Zebra table's path, quoted for the shell."""
        if given := self.given(bench):
            return quote(given)
        parquet = self.parquet(bench)

        def make(path: Path) -> None:
            rows = path.with_name("rows.jsonl")
            pl.scan_parquet(parquet).sink_ndjson(rows)
            bench.shell(f"splitfs import {self.layout} --stored-block-size 1M {quote(rows)} {quote(path)}")
            rows.unlink()

        return quote(bench.made(self.name, make))

    def row_count(self, bench: Bench) -> int:
        return int(json.loads(bench.shell(f"splitfs info --json {self.table(bench)}", capture=True))["rows"])


LOGS_GROUPS = ["[ts,ip,user_id] as Visit", "[method,url,status,size,latency] as Request", "[referrer,agent] as Client"]
WIDE_GROUPS = [f"[{','.join(f'c{10 * group + at}' for at in range(10))}]" for group in range(10)]

LOGS = Shape("logs", 3_000_000, logs, "; ".join(LOGS_GROUPS))
WIDE = Shape("wide", 150_000, wide, ";".join(WIDE_GROUPS))
NESTED = Shape("nested", 500_000, nested, "[id,user.name,attrs#{source|campaign}]; [items]")
ESCAPES = Shape("escapes", 200_000, escapes)
FLOATS = Shape("floats", 1_000_000, floats)
BIG_MAPS = Shape("big-maps", 30_000, big_maps)


def tsv(bench: Bench) -> Path:
    table = LOGS.table(bench)
    return bench.made("logs.tsv", lambda path: bench.shell(f"splitfs cat {table} > {quote(path)}"))


def compressed(bench: Bench, suffix: str, program: str) -> Path:
    plain = tsv(bench)
    return bench.made(f"logs.tsv.{suffix}", lambda path: bench.shell(f"{program} < {quote(plain)} > {quote(path)}"))


def quoted_csv(bench: Bench) -> Path:
    """Every string is quoted, and one row in a hundred has a line end inside one."""
    broken = pl.when(pl.col("size") % 100 == 0).then(pl.col("agent").str.replace(" ", ',\n"')).otherwise("agent")
    rows = pl.scan_parquet(LOGS.parquet(bench)).with_columns(agent=broken)
    return bench.made("logs.csv", lambda path: rows.sink_csv(path, quote_style="non_numeric"))
