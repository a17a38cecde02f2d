"""Time reading and checking data files against eight candidates with covariate effects.

python -m benchmarks.reading
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from nlmebma.records.study_data import read_study
from nlmebma.spec.analysis import Analysis

EFFECTS = {
    "size": {"on": ["CL"], "covariate": "WT", "form": "power", "reference": 70, "value": 0.75},
    "sex": {"on": ["V"], "covariate": "SEX == 'f'", "form": "exponential", "value": 0.1},
}


def simulate(rows):
    """Subjects with a dose and nine samples. Nearly every number is distinct, which is the slow case."""
    rng, subjects = np.random.default_rng(1), rows // 10
    first = np.arange(rows) % 10 == 0
    return pd.DataFrame(
        {
            "ID": np.arange(rows) // 10,
            "TIME": np.where(first, 0, np.sort(rng.uniform(1, 48, (subjects, 10))).ravel().round(4)),
            "EVID": first.astype(int),
            "AMT": np.where(first, 100, np.nan),
            "DV": np.where(first, np.nan, rng.lognormal(size=rows)),
            "WT": np.where(first, rng.normal(70, 5, rows), np.nan),
            "CRCL": rng.normal(90, 9, rows),
            "SEX": rng.choice(["m", "f"], subjects).repeat(10),
        }
    )


def seconds(source):
    analysis = Analysis(
        data={"train": source, "route": "oral", "holdout": 0.2},
        parameters={"CL": 1, "V": 20, "KA": 1, "sigma_log": {"sd": 0.2}},
        effects=EFFECTS,
        defaults={"compartments": 1, "error": "lognormal", "random": [], "effects": list(EFFECTS)},
        models={f"model{number}": {} for number in range(8)},
    )
    start = time.process_time()
    read_study(analysis)
    return time.process_time() - start


def main():
    with tempfile.TemporaryDirectory() as name:
        plain, dated, book = (Path(name) / file for file in ("plain.csv", "dated.csv", "book.xlsx"))
        for rows in (1_000, 100_000, 1_000_000):
            frame = simulate(rows)
            frame.to_csv(plain, index=False, na_rep=".")
            sources = {"CSV": plain, "DataFrame": frame}
            if rows <= 100_000:
                minutes = pd.to_timedelta((frame["TIME"] * 60).round() + 977 * frame["ID"], unit="min")
                frame.assign(TIME=pd.Timestamp("2020-01-01") + minutes).to_csv(dated, index=False)
                frame.to_excel(book, index=False)
                sources |= {"CSV with dates": dated, "Excel": book}
            for kind, source in sources.items():
                print(f"{rows:>9,} rows  {kind:<15} {seconds(source):6.2f} CPU s", flush=True)


if __name__ == "__main__":
    main()
