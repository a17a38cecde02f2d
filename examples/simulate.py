"""Write the examples' simulated data, by scipy's ODE solver and none of nlmebma's own code."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

HERE = Path(__file__).parent


def central_amounts(change, size, doses, amount, duration, times):
    """Return the first of `size` amounts at `times`, under infusions into it that start at `doses`."""
    state, reached = np.zeros(size), {}
    for start, end in pairwise(sorted({*doses, *(dose + duration for dose in doses), *times})):
        rate = np.eye(size)[0] * amount / duration * any(dose <= start < dose + duration for dose in doses)
        solution = solve_ivp(
            lambda _, a, rate=rate: change(a) + rate, (start, end), state, rtol=1e-9, atol=1e-9
        )
        state = solution.y[:, -1]
        reached[end] = state[0]
    return np.array([reached[time] for time in times])


def subject_rows(doses, amount, duration, times, samples, **columns):
    given = pd.DataFrame({"TIME": doses, "EVID": 1, "AMT": amount, "RATE": amount / duration})
    taken = pd.DataFrame({"TIME": times, "EVID": 0, "DV": samples})
    return pd.concat([taken, given]).sort_values("TIME", kind="stable").assign(**columns)


def write(frame, path):
    first = ["ID", "TIME", "EVID", "AMT", "RATE", "DV"]
    frame[[*first, *frame.columns.drop(first)]].to_csv(path, index=False, na_rep=".", float_format="%.4g")


def michaelis_menten(rng):
    doses, times, subjects = [0, 12, 24], [1, 4, 11.5, 25, 30, 36, 48], []
    for number, amount in enumerate([100, 300, 600] * 4, start=1):
        vmax, volume = np.array([20, 40]) * np.exp(rng.normal(0, 0.2, 2))
        amounts = central_amounts(
            lambda a, m=vmax, v=volume: -m * a / (5 * v + a), 1, doses, amount, 1, times
        )
        samples = rng.normal(amounts / volume, np.hypot(0.05, 0.1 * amounts / volume))
        subjects.append(subject_rows(doses, amount, 1, times, samples, ID=number))
    write(pd.concat(subjects), HERE / "michaelis_menten" / "study.csv")


def vancomycin(rng):
    """One patient who follows Thomson's model, with a clearance 25% below the typical one."""
    age, weight, creatinine = 62, 78, 1.1
    renal = (140 - age) * weight / (72 * creatinine)
    cl, v, q, vp = 0.75 * 2.99 * (1 + 0.0154 * (renal - 66)), 0.675 * weight, 2.28, 0.732 * weight
    rates = np.array([[-(cl + q) / v, q / vp], [q / v, -q / vp]])
    doses, times = [0, 12, 24, 36], [3, 11.5, 35.5, 47.5]
    true = central_amounts(lambda a: rates @ a, 2, doses, 1000, 2, times) / v
    samples = rng.normal(true, np.hypot(1.6, 0.15 * true)).round(1)
    samples[-1] = np.nan  # the next trough, which is to be forecast
    covariates = {"AGE": age, "WT": weight, "SEX": "male", "SCR": creatinine, "DIAL": 0, "CANCER": 0}
    write(
        subject_rows(doses, 1000, 2, times, samples, ID=1, **covariates), HERE / "vancomycin" / "patient.csv"
    )


if __name__ == "__main__":
    michaelis_menten(np.random.default_rng(1))
    vancomycin(np.random.default_rng(1))
