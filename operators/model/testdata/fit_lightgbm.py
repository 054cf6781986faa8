"""Fit LightGBM to features.csv in many ways, and write each model with its raw predictions."""

import lightgbm
import numpy as np
import pandas as pd

rides = pd.read_csv("features.csv", float_precision="round_trip")
features = rides.drop(columns=["pickup_datetime", "tip_amount", "tip_rate", "tipped", "tip_class"])
named = ["vendor_id", "pickup_location_id", "dropoff_location_id"]
categories = features.astype({name: "category" for name in named})
WAYS = {
    "small": (features, rides.tip_rate, {"objective": "l1", "num_leaves": 15}),
    "large": (features, rides.tip_amount, {"objective": "regression", "num_leaves": 70, "min_data_in_leaf": 3}),
    "zeros": (features, rides.tip_amount, {"objective": "tweedie", "zero_as_missing": True}),
    "forest": (features, rides.tip_rate, {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5}),
    "pandas": (categories, rides.tipped, {"objective": "binary", "sigmoid": 0.7, "num_leaves": 8}),
    # A pandas category that is not named as one is split by its codes, as a quantity.
    "mixed": (features.astype({"pickup_location_id": "category"}), rides.tip_rate, {"objective": "l2"}),
    "unnamed": (categories, rides.tip_rate, {"objective": "l2"}),
    "classes": (features, rides.tip_class, {"objective": "multiclass", "num_class": 5}),
}
NAMED = {"pandas": "auto", "mixed": ["dropoff_location_id"], "unnamed": ["vendor_id"]}
half = len(rides) // 2
for name, (table, target, settings) in WAYS.items():
    data = lightgbm.Dataset(table[:half], target[:half], categorical_feature=NAMED.get(name, named))
    booster = lightgbm.train({"verbosity": -1, "min_data_per_group": 10, **settings}, data, 30)
    booster.save_model(f"{name}.txt")
    np.savetxt(f"{name}.out", booster.predict(table), fmt="%.12g")
