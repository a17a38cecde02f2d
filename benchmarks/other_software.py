"""Posterior medians beside NONMEM's and Monolix's estimates for the same models and data.

python -m benchmarks.other_software [FIT ...]     (needs ../shared/reference)
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.model_fits import COEFFICIENT, SPREADS, chosen, fit, wide
from nlmebma.spec.analysis import Analysis

REFERENCE = Path(__file__).parents[2] / "shared" / "reference"

BOLUS = {"compartments": 1, "random": ["CL", "V"], "error": "proportional"}
ORAL = {"compartments": 1, "random": ["CL", "V", "KA"]}
LAGGED = {"compartments": 1, "lag": True, "random": ["CL", "V", "KA", "LAG"]}
TWO = {"compartments": 2, "random": ["CL", "V", "Q", "VP"], "error": "proportional"}
WARFARIN = wide(CL=0.15, V=8, KA=1)
WARFARIN_LAG = WARFARIN | wide(LAG=0.5)
IV, BY_MOUTH = {"route": "iv"}, {"route": "oral"}
ACOP = {"drop": ["SS", "II"]}


def effect(on, covariate, form, reference=None, value=COEFFICIENT):
    return {"on": on, "covariate": covariate, "form": form, "reference": reference, "value": value}


#: For each fit: [data], priors, [effects] and the candidate.
FITS = {
    "pheno_base": (IV, wide(CL=0.01, V=1), {}, BOLUS),
    "pheno_cov": (
        IV,
        wide(CL=0.01, V=1),
        {
            "per_kg": effect(["CL", "V"], "WT", "power", 1, 1),
            "V_apgar": effect(["V"], "APGR < 5", "linear", value=COEFFICIENT | {"lower": -1}),
        },
        BOLUS,
    ),
    # Monolix's independent effects on V and k = CL / V are a special case of correlated ones on CL and V.
    "pheno_monolix": (
        IV,
        wide(CL=0.01, V=1),
        {
            "beta_V_tAPGAR_High": effect(["CL", "V"], "APGAR >= 8", "exponential"),
            "beta_V_tAPGAR_Low": effect(["CL", "V"], "APGAR <= 3", "exponential"),
        },
        BOLUS | {"correlated": [["CL", "V"]]},
    ),
    "theo_focei": (BY_MOUTH, wide(CL=3, V=30, KA=1), {}, ORAL | {"error": "additive"}),
    "theo_monolix": (BY_MOUTH, wide(CL=0.05, V=0.5, KA=1), {}, ORAL | {"error": "combined-linear"}),
    "warfarin_nolag": (BY_MOUTH, WARFARIN, {}, ORAL | {"error": "combined"}),
    "warfarin_lag": (BY_MOUTH, WARFARIN_LAG, {}, LAGGED | {"error": "combined"}),
    "warfarin_monolix": (
        BY_MOUTH | {"observations": "DVID == 1"},
        WARFARIN_LAG,
        {},
        LAGGED | {"error": "combined-linear"},
    ),
    # The bound on KA keeps to NONMEM's mode; the one with absorption and elimination exchanged fits better.
    "moxonidine": (
        BY_MOUTH | {"derive": {"DV": "exp(LNDV)"}, "observations": "TIME > 0"},
        wide(CL=30, V=100) | {"KA": wide(KA=1)["KA"] | {"lower": 0.6}},
        {},
        ORAL | {"correlated": [["CL", "V"]], "error": "lognormal"},
    ),
    "bauer_402": (IV, wide(CL=3, V=10, Q=10, VP=30), {}, TWO),
    "bauer_504": (
        IV,
        wide(CL=3, V=30),
        {
            f"{on}_{name}": effect([on], *rest)
            for on in ("CL", "V")
            for name, *rest in [
                ("wt", "WT", "power", 70),
                ("age", "AGE", "power", 50),
                ("sex", "SEX", "exponential"),
            ]
        },
        BOLUS | {"correlated": [["CL", "V"]]},
    ),
    "acop_oral_1cpt": (BY_MOUTH | ACOP, wide(CL=3, V=100, KA=1), {}, ORAL | {"error": "proportional"}),
    "acop_infusion_2cpt": (IV | ACOP, wide(CL=3, V=100, Q=3, VP=100), {}, TWO),
}
OUR_NAMES = {
    "ka": "KA",
    "Cl": "CL",
    "V1": "V",
    "V2": "VP",
    "Tlag": "LAG",
    "a": "sigma_add",
    "b": "sigma_prop",
}


def comparable(name, draws):
    """Return our draws of what the other program calls `name`, on its scale."""
    name = re.sub("_pop$|_per_kg$", "", name)
    name = "_".join(OUR_NAMES.get(part, part) for part in name.split("_"))
    if name.startswith("log_"):
        return np.log(draws[name[4:]])
    if name.startswith(("omega2_", "sigma2_")):
        return draws[name.replace("2_", "_")] ** 2
    if name.endswith("_sex"):
        return np.exp(draws[name])
    if name == "k":
        return draws["CL"] / draws["V"]
    if name in ("cov_CL_V", "omega_k"):
        covariance = draws["corr_CL_V"] * draws["omega_CL"] * draws["omega_V"]
        omega_k = np.sqrt(draws["omega_CL"] ** 2 + draws["omega_V"] ** 2 - 2 * covariance)
        return omega_k if name == "omega_k" else covariance
    return draws[name]


def main():
    files = pd.read_csv(REFERENCE / "estimates/fits.csv", index_col="fit")["data"]
    estimates = pd.read_csv(REFERENCE / "estimates/parameters.csv", index_col="fit")
    for name, (data, priors, effects, model) in chosen(FITS).items():
        analysis = Analysis(
            data=data | {"train": REFERENCE / files[name]},
            parameters=SPREADS | priors,
            effects=effects,
            models={name: model | {"effects": list(effects)}},
        )
        draws = fit(analysis, name)[0].posterior.draws
        for row in estimates.loc[name].itertuples():
            ours = comparable(row.parameter, draws)
            error = ours.std() if np.isnan(row.se) else row.se  # a fit with no standard errors takes ours
            gap = (np.median(ours) - row.estimate) / error
            print(
                f"  {row.parameter:<19} theirs {row.estimate:<9.4g} ± {row.se:<8.2g} "
                f"ours {np.median(ours):<9.4g} ± {ours.std():<8.2g} {gap:+.1f} SE"
                f"{'  APART' if abs(gap) > 2 else ''}"
            )


if __name__ == "__main__":
    main()
