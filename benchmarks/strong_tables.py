"""Tables with little noise, on which boosting is at its best."""

import numpy as np
import pandas as pd

UCI = "yacht", "energy", "concrete", "kin8nm", "power", "naval", "protein"


def uci_splits(folder, name):
    """Pairs of training and test data, as in Hernández-Lobato and Adams (2015)."""
    with np.load(folder / "uci.npz") as uci:
        X, y, held = (uci[f"{name}_{part}"] for part in ("X", "y", "test"))
    X, Y = pd.DataFrame(X).add_prefix("x"), pd.DataFrame({"y": y})
    tests = (np.isin(np.arange(len(y)), rows) for rows in held)
    return [((X[~test], Y[~test]), (X[test], Y[test])) for test in tests]
