"""Bolus studies simulated without the package, and their exact predictive distribution."""

import numpy as np
import pandas as pd
from scipy import stats

from tests.prediction.building import bolus

TIMES = np.array([1.0, 6.0, 24.0])


def study(n, CL=1.0, limit=None, seed=0, times=TIMES):
    """`n` subjects of `building.model(CL)`: SD 0.3 on log CL, and combined error of 0.1 and 10%."""
    rng = np.random.default_rng(seed)
    f = bolus(times, CL * np.exp(0.3 * rng.standard_normal((n, 1))), 20)
    dv = f + np.hypot(0.1, 0.1 * f) * rng.standard_normal(f.shape)
    frame = pd.DataFrame(
        {
            "ID": np.repeat(np.arange(1, n + 1), len(times) + 1).astype(str),
            "TIME": np.tile([0, *times], n),
            "AMT": np.tile([100, *0 * times], n),
            "DV": np.column_stack([np.full(n, np.nan), dv]).ravel(),
            "WT": np.repeat(rng.uniform(50, 90, n).round(), len(times) + 1),
        }
    )
    if limit is None:
        return frame
    return frame.assign(CENS=(frame["DV"] < limit).astype(int), DV=frame["DV"].clip(lower=limit))


def exact(method, times, dv, CL=1.0):
    """Each sample's "pdf" or "cdf" at each point of a quadrature, and the points' masses."""
    z = np.linspace(-8, 8, 801)[:, None]
    f = bolus(np.asarray(times), CL * np.exp(0.3 * z), 20)
    return getattr(stats.norm, method)(dv, f, np.hypot(0.1, 0.1 * f)), stats.norm.pdf(z[:, 0]) * 0.02


def marginal(method, times, dv, CL=1.0):
    values, mass = exact(method, times, dv, CL)
    return mass @ values
