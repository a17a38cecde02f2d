"""Fit real studies with one and two compartments, and the censored example beside NONMEM's M3 fit.

python -m benchmarks.clinical [STUDY/MODEL ...]     (needs ../shared/reference)

With no arguments, every fit runs in turn. Examples: quinidine/one, remifentanil/two, m3/two.
"""

import numpy as np
import pandas as pd

from benchmarks.model_fits import SPREADS, chosen, fit, wide
from benchmarks.other_software import REFERENCE, comparable
from nlmebma.errors import UntrustworthyError
from nlmebma.spec.analysis import Analysis

IV, ORAL = {"route": "iv"}, {"route": "oral"}
FOUR = ["CL", "V", "Q", "VP"]

#: For each study: its file, [data], the prior medians of CL, V and KA, and the candidates' keys.
STUDIES = {
    "theophylline": ("theoph", ORAL | {"dose": "Dose * Wt"}, (3, 30, 1), {"error": "combined"}),
    "warfarin": ("warfarin", ORAL | {"observations": "dvid == 'cp'"}, (0.1, 10, 1), {"error": "combined"}),
    "phenobarbital": ("pheno", IV, (0.01, 1, None), {"error": "proportional"}),
    # The file has no dose. A dose of 1 gives volumes and clearances per unit of it.
    "indomethacin": ("indometh", IV | {"dose": 1}, (0.3, 0.3, None), {"error": "lognormal"}),
    "cefamandole": ("cefamandole", IV | {"dose": 15}, (0.003, 0.1, None), {"error": "lognormal"}),
    "rifapentine": ("rifapentine", ORAL, (3, 100, 1), {"error": "combined"}),
    "quinidine": (
        "quinidine",
        ORAL | {"columns": {"II": "interval"}, "derive": {"SS": "II > 0"}},
        (10, 300, 1),
        {"error": "combined", "random": ["CL", "V"], "effects": ["binding"]},
    ),
    "remifentanil": (
        "remifentanil",
        IV | {"dose_and_sample": "sample-first"},
        (3, 10, None),
        {"error": "lognormal"},
    ),
}
BINDING = {
    "on": ["CL"],
    "covariate": "glyco",
    "form": "power",
    "reference": 1.2,
    "value": {"prior": "normal", "mean": 0, "sd": 1},
}


def study(name):
    file, data, (clearance, volume, absorption), keys = STUDIES[name]
    priors = wide(CL=clearance, V=volume, Q=clearance, VP=volume, KA=absorption or 1)
    return Analysis(
        data=data | {"train": REFERENCE / f"clinical/{file}.csv"},
        parameters=SPREADS | priors,
        effects={"binding": BINDING},
        defaults={"random": ["CL", "V", "KA"] if absorption else FOUR} | keys,
        models={"one": {"compartments": 1}, "two": {"compartments": 2}},
    )


def censored_example(_name):
    """NONMEM's run treats log concentrations below -3.5 as censored, and ignores the LOQ column."""
    return Analysis(
        data=IV
        | {
            "train": REFERENCE / "formats/bauer_ad3tr4_blq.csv",
            "derive": {"DV": "exp(LOGC)"},
            "lloq": "exp(-3.5)",
        },
        parameters=SPREADS | wide(CL=3, V=10, Q=3, VP=10),
        models={"two": {"compartments": 2, "random": FOUR, "correlated": [FOUR], "error": "lognormal"}},
    )


def compare_with_nonmem(draws):
    estimates = pd.read_csv(REFERENCE / "estimates/parameters.csv", index_col="fit").loc["bauer_m3_imp"]
    for row in estimates.itertuples():
        if row.scale == "covariance":
            first, second = row.parameter.replace("V1", "V").replace("V2", "VP").split("_")[1:]
            ours = draws[f"corr_{first}_{second}"] * draws[f"omega_{first}"] * draws[f"omega_{second}"]
        else:
            ours = comparable(row.parameter, draws)
        print(
            f"  {row.parameter:<10} NONMEM {row.estimate:7.3f} ± {row.se:.3f}   ours {np.median(ours):7.3f}"
            f"   {(np.median(ours) - row.estimate) / row.se:+.1f} SE"
        )


def main():
    cases = {f"{name}/{model}": study for name in STUDIES for model in ("one", "two")}
    refused = []
    for case, build in chosen(cases | {"m3/two": censored_example}).items():
        name, model = case.split("/")
        print(f"\n== {name}", end="", flush=True)
        try:
            posterior = fit(build(name), model)[0].posterior
        except UntrustworthyError as error:
            print(f"\n{model}: refused. {error}")
            refused.append(case)
            continue
        checks = posterior.diagnostics
        print(f"  ESS {checks[['ess_bulk', 'ess_tail']].min().min():.0f}, R-hat {checks['rhat'].max():.3f}")
        print("  " + ", ".join(f"{key} {np.median(draws):.3g}" for key, draws in posterior.draws.items()))
        if build is censored_example:
            compare_with_nonmem(posterior.draws)
    if refused:
        raise SystemExit(f"Refused: {', '.join(refused)}")


if __name__ == "__main__":
    main()
