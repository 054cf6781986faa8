"""Measure the predictions on real rides that the model has not seen.

    python bench/tips.py TIPSTREAM DATA [held-out] [ahead] [learning]

DATA is the folder of public records that docs/models.md lists.

held-out  Trains as the built-in model is trained, but without February, June and
          October of any year, and scores those months.
ahead     The same, but without the rides from April 2023 on.
learning  Runs "score --learn all" over three series, from a model that has seen only
          the series' past, beside LightGBM that is fitted again as the rides pass.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd

ANSWERS = ["pickup_datetime", "tip_amount", "tip_rate", "tipped", "tip_class"]
MONEY = ["tip_amount", "tip_if_card", "expected_tip", "tip_low", "tip_high", "amount_before_tip"]
REFIT_EVERY, REFIT_ON = 20_000, 80_000


class Series(NamedTuple):
    """Rides of one cab type. Each period runs up to, and not into, its second month."""

    name: str
    cab_type: str
    past: tuple[str, str]
    stream: tuple[str, str]


SERIES = [
    Series("yellow 2019-2024", "yellow", ("2017-01", "2018-01"), ("2019-01", "2025-01")),
    Series("green 2020", "green", ("2020-04", "2020-07"), ("2020-07", "2021-01")),
    Series("green 2022-2023", "green", ("2022-01", "2022-04"), ("2022-10", "2023-04")),
]


class Bench:
    """A tipstream, its data, and a folder for what is made from them."""

    def __init__(self, program: str, data: Path, scratch: Path) -> None:
        self.program, self.data, self.scratch = program, data, scratch
        self.model = scratch / "model.json"

    def run(self, *arguments: str | Path) -> str:
        done = subprocess.run([self.program, *arguments], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr)
        return done.stdout

    def read(self, *files: Path) -> pd.DataFrame:
        # The sample of January 2009 marks its local times as UTC.
        self.run("convert", *files, "--times", "wall", "--out", self.scratch / "read.parquet")
        return pd.read_parquet(self.scratch / "read.parquet")

    def write(self, rides: pd.DataFrame) -> Path:
        rides.to_parquet(self.scratch / "rides.parquet", index=False)
        return self.scratch / "rides.parquet"

    def train(self, rides: pd.DataFrame, *flags: str | Path) -> None:
        self.run("train", self.write(rides), "--test-share", "0", "--out", self.model, *flags)

    def score(self, rides: pd.DataFrame, *flags: str) -> pd.DataFrame:
        """Return the rides that have a rate of tip, with their predictions."""
        out = self.scratch / "scored.parquet"
        self.run("score", self.write(rides), "--model", self.model, "--out", out, *flags)
        scored = pd.read_parquet(out, columns=[*MONEY, "payment_type", "cab_type", "pickup_year", "pickup_month"])
        scored[MONEY] = scored[MONEY].astype(float)
        return scored[(scored.tip_amount >= 0) & (scored.amount_before_tip > 0)]

    def features(self, rides: pd.DataFrame) -> pd.DataFrame:
        self.run("model", "features", self.write(rides), "--out", self.scratch / "features.parquet")
        return pd.read_parquet(self.scratch / "features.parquet").sort_values("pickup_datetime", kind="stable")


def error(rides: pd.DataFrame, guesses: pd.Series) -> float:
    return float((guesses - rides.tip_amount).abs().mean())


def error_at_rate(rides: pd.DataFrame, rate: float) -> float:
    return error(rides, (rate * rides.amount_before_tip).round(2))


def error_at_own_median(rides: pd.DataFrame) -> float:
    """Return the error of a flat rate that is chosen with hindsight."""
    return error_at_rate(rides, float((rides.tip_amount / rides.amount_before_tip).median()))


def judge(scored: pd.DataFrame, hidden: pd.DataFrame) -> dict[str, float]:
    card = scored[scored.payment_type == "CRD"]
    ours, flat = error(card, card.tip_if_card), error_at_rate(card, 0.2)
    return {
        "card rides": len(card),
        "ours": ours,
        "20%": flat,
        "own median": error_at_own_median(card),
        "gain, %": 100 * (1 - ours / flat),
        "expected, %": 100 * (card.expected_tip.sum() / card.tip_amount.sum() - 1),
        "hidden, %": 100 * (hidden.expected_tip.sum() / hidden.tip_amount.sum() - 1),
        "in range, %": 100 * card.tip_amount.between(card.tip_low, card.tip_high).mean(),
    }


def leave_out(bench: Bench, left_out: Callable[[pd.Series], pd.Series]) -> None:
    data = bench.data
    rides = bench.read(
        *(data / "history").iterdir(),
        *(data / "2013" / name for name in ["trip_data_1.csv", "trip_fare_1.csv", "debs_sorted_data.csv"]),
        *(data / "tlc").glob("*.csv"),
        *(data / "tlc").glob("green_*.parquet"),
        data / "tlc" / "monthly",
    )
    features = ",".join(json.loads(bench.run("model", "show", "builtin"))["features"])
    test = left_out(rides.pickup_datetime)
    bench.train(rides[~test], "--features", features, "--reference", data / "reference", "--max-rides", "5000000")
    scored, hidden = bench.score(rides[test]), bench.score(rides[test].drop(columns="payment_type"))

    fewest = 1000  # card rides, for a row of its own
    for keys in (["cab_type"], ["cab_type", "pickup_year"], ["cab_type", "pickup_year", "pickup_month"]):
        hidden_parts = {key: part for key, part in hidden.groupby(keys)}
        rows = {
            " ".join(map(str, key)): judge(part, hidden_parts[key])
            for key, part in scored.groupby(keys)
            if (part.payment_type == "CRD").sum() >= fewest
        }
        show(rows)


def refitted_lightgbm(bench: Bench, past: pd.DataFrame, stream: pd.DataFrame) -> float:
    """Return the error of LightGBM, with each ride predicted from earlier rides only."""
    before = bench.features(past)
    rides = pd.concat([before, bench.features(stream)])
    listed = map(json.loads, bench.run("model", "features").splitlines())
    named = [feature["name"] for feature in listed if feature["categorical"]]
    settings = {"objective": "l1", "num_leaves": 31, "verbosity": -1, "seed": 1, "num_threads": 1}
    misses = []
    for start in range(len(before), len(rides), REFIT_EVERY):
        known, coming = rides[max(0, start - REFIT_ON) : start], rides[start : start + REFIT_EVERY]
        lesson = lightgbm.Dataset(
            known.drop(columns=ANSWERS), known.tip_rate, weight=known.amount_before_tip, categorical_feature=named
        )
        rates = np.asarray(lightgbm.train(settings, lesson, 200).predict(coming.drop(columns=ANSWERS)))
        misses.append((coming.amount_before_tip * rates.clip(0) - coming.tip_amount).abs())
    return float(pd.concat(misses).mean())


def learning(bench: Bench) -> None:
    rows = {}
    for series in SERIES:
        rides = bench.read(bench.data / "history" / series.cab_type)
        past, stream = (
            rides[rides.pickup_datetime.between(*period, inclusive="left")] for period in (series.past, series.stream)
        )
        bench.train(past)
        fixed, learned = (
            bench.score(stream, "--learn", learn).query("payment_type == 'CRD'") for learn in ("off", "all")
        )
        ours, theirs = error(learned, learned.tip_if_card), refitted_lightgbm(bench, past, stream)
        rows[series.name] = {
            "card rides": len(learned),
            "20%": error_at_rate(learned, 0.2),
            "own median": error_at_own_median(learned),
            "not learning": error(fixed, fixed.tip_if_card),
            "LightGBM": theirs,
            "learning": ours,
            "gain on LightGBM, %": 100 * (1 - ours / theirs),
            "expected, %": 100 * (learned.expected_tip.sum() / learned.tip_amount.sum() - 1),
        }
    show(rows)


def show(rows: dict[str, dict[str, float]]) -> None:
    table = pd.DataFrame.from_dict(rows, orient="index", dtype=float)
    table.loc["mean of the rows"] = table.mean()
    print(table.round(4).to_string(), end="\n\n", flush=True)


def main() -> None:
    benchmarks: dict[str, Callable[[Bench], None]] = {
        "held-out": lambda bench: leave_out(bench, lambda pickups: pickups.dt.month.isin([2, 6, 10])),
        "ahead": lambda bench: leave_out(bench, lambda pickups: pickups >= "2023-04-01"),
        "learning": learning,
    }
    chosen = sys.argv[3:] or list(benchmarks)
    if len(sys.argv) < 3 or not set(chosen) <= set(benchmarks):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        for name in chosen:
            print(f"## {name}\n", flush=True)
            benchmarks[name](Bench(sys.argv[1], Path(sys.argv[2]), Path(scratch)))


main()
