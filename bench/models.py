"""Train tipstream's forest, its boosted trees and LightGBM on the same rides, and compare them.

    python bench/models.py TIPSTREAM [--time] 'FILE [FILE]'...

Each argument names the files of one set of rides. All train on its first 60% of
card rides and are tested on the rest. With --time, the forest and LightGBM train on all
of them, from the same files, and only the seconds count.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

ANSWERS = ["pickup_datetime", "tip_amount", "tip_rate", "tipped", "tip_class"]
SETTINGS = {"num_leaves": 15, "learning_rate": 0.03, "verbosity": -1, "seed": 1}


def tipstream(*arguments: str | Path) -> list[Any]:
    done = subprocess.run([sys.argv[1], *arguments], check=True, capture_output=True, text=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def fit(rides: pd.DataFrame) -> tuple[lightgbm.Booster, lightgbm.Booster]:
    features = rides.drop(columns=ANSWERS)
    named = [feature["name"] for feature in tipstream("model", "features") if feature["categorical"]]
    rate = lightgbm.Dataset(features, rides.tip_rate, weight=rides.amount_before_tip, categorical_feature=named)
    tipped = lightgbm.Dataset(features, rides.tipped, categorical_feature=named)
    return (
        lightgbm.train({**SETTINGS, "objective": "l1"}, rate, 300),
        lightgbm.train({**SETTINGS, "objective": "binary"}, tipped, 300),
    )


def auc(scores: np.ndarray[Any, Any] | list[Any], tipped: np.ndarray[Any, Any]) -> float:
    ranks, positives = pd.Series(scores).rank().to_numpy(), int(tipped.sum())
    return float((ranks[tipped == 1].mean() - (positives + 1) / 2) / (len(tipped) - positives))


def compare(files: list[str], rides: pd.DataFrame, model: Path) -> list[float]:
    forest, trees = (tipstream("train", *files, "--kind", kind, "--out", model)[0] for kind in ("forest", "trees"))
    rides = rides.sort_values("pickup_datetime", kind="stable")
    training, test = rides[: int(len(rides) * 0.6)], rides[int(len(rides) * 0.6) :]
    rate, tipped = (booster.predict(test.drop(columns=ANSWERS)) for booster in fit(training))
    mae = float(np.abs(test.amount_before_tip * rate - test.tip_amount).mean())
    errors = [forest["baseline"]["mae"], forest["model"]["mae"], trees["model"]["mae"], mae]
    return [*errors, forest["auc"], trees["auc"], auc(tipped, test.tipped.to_numpy())]


def race(files: list[str], rides: pd.DataFrame, model: Path) -> list[float]:
    started = time.perf_counter()
    tipstream("train", *files, "--out", model, "--test-share", "0")
    between = time.perf_counter()
    fit(rides)
    ours, theirs = between - started, time.perf_counter() - between
    return [len(rides), ours, theirs, ours / theirs]


def main() -> None:
    timed = "--time" in sys.argv
    compared = ["flat rate", "forest", "trees", "LightGBM", "forest's AUC", "trees' AUC", "LightGBM's AUC"]
    names = ["rides", "seconds", "LightGBM", "ratio"] if timed else compared
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        exported, model = Path(scratch, "features.parquet"), Path(scratch, "model.json")
        for files in (argument.split() for argument in sys.argv[2:] if argument != "--time"):
            tipstream("model", "features", *files, "--out", exported)
            rows[Path(files[0]).name] = (race if timed else compare)(files, pd.read_parquet(exported), model)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=names)
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


main()
