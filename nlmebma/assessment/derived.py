"""Clearance, Vss, half-life and their like, averaged where they mean the same in every candidate."""

import numpy as np
import pandas as pd

from nlmebma.arrays import Floats
from nlmebma.assessment.covariates import brief
from nlmebma.assessment.reference_subject import contrasts, with_covariates
from nlmebma.averaging.ensemble import Ensemble
from nlmebma.averaging.once import once_per_ensemble
from nlmebma.model.model import Model
from nlmebma.prediction import summary
from nlmebma.prediction.effects import draw_effects
from nlmebma.prediction.job import Job
from nlmebma.prediction.weighing import weigh
from nlmebma.records.records import Records
from nlmebma.spec.candidate import Structure
from nlmebma.stats.mixture import Mixture

_PERIPHERAL = (("Q", "VP"), ("Q2", "VP2"))
_UNITS = {
    **dict.fromkeys(("CL", "CL/F"), "{volume}/{time}"),
    **dict.fromkeys(("Vss", "Vss/F"), "{volume}"),
    **dict.fromkeys(("half_life", "MRT"), "{time}"),
    "F": "",
}
_SUMMARY = ["weight", *summary.QUANTILES, *(f"mcse_{name}" for name in summary.QUANTILES)]


@once_per_ensemble
def derived_quantities(ensemble: Ensemble, records: Records | None) -> pd.DataFrame:
    """Summarise the typical subject who has each covariate's median, or commonest value, in `records`.

    Candidates centre their effects differently, or lack them, so only one and the same subject gives their
    parameters one meaning. A quantity has an `average` line only if every candidate has it.
    """
    columns = ["quantity", "model", *_SUMMARY, "unit", "subject"]
    if records is None or not records.is_dose.any():
        return pd.DataFrame(columns=columns)
    covariates = contrasts(ensemble, records)[0]
    subject = records.select([records.events["subject"][records.is_dose].iloc[0]])
    job = Job(ensemble, with_covariates(subject, [covariates]), "typical")
    intravenous = records.events["IV"][records.is_dose]
    only, found, effects = np.zeros(1, dtype=np.int64), {}, []
    for name, population in job.populations(only).items():
        model, structure = Model(population.candidate, job.records), population.candidate.structure
        effects.append(draw_effects(job, population, only, model))
        values = model.subject_parameters(
            population.values, np.zeros((len(population.values), 1, 1, model.n_effects))
        )
        parameters = dict(zip(structure.parameters, values[effects[-1].index, 0, 0].T, strict=True))
        found[name] = _quantities(structure, parameters, oral=not intravenous.all(), iv=intravenous.any())
    names = [name for name in _UNITS if any(name in own for own in found.values())]
    if not names:
        return pd.DataFrame(columns=columns)

    weighing = weigh(
        job, only, [[each.support] for each in effects], [each.surprise for each in effects], len(names)
    )
    parts = [
        np.column_stack([own.get(name, np.zeros(job.draws)) for name in names]) for own in found.values()
    ]
    summaries = summary.summarise(Mixture(parts, weighing.weights), weighing, {})
    has = np.array([[name in own for name in names] for own in found.values()])
    summaries["shown"] = np.vstack([has, has.all(axis=0)])
    units = {"volume": records.units.volume or "volume", "time": records.units.time or "time"}
    keys = pd.DataFrame({"quantity": names, "unit": [_UNITS[name].format(**units) for name in names]})
    keys["subject"] = ", ".join(f"{name} {brief(value)}" for name, value in covariates.items())
    table = summary.table(keys, "model", [*found, summary.AVERAGE], summaries)
    return table.loc[table["shown"], columns].reset_index(drop=True)


def _quantities(structure: Structure, given: dict[str, Floats], *, oral: bool, iv: bool) -> dict[str, Floats]:
    """Return what the built-in compartments' parameters imply. A user's own may mean anything."""
    peripheral = _PERIPHERAL[: structure.compartments - 1]
    needed = {"V", *(name for pair in peripheral for name in pair), *({"F", "F_IV"} & set(structure.dosing))}
    if not structure.compartments or not needed <= given.keys():  # an equation may define a parameter
        return {}
    # Without intravenous doses, only ratios to the bioavailability are known.
    available, per = (given.get("F_IV", 1.0), "") if iv else (given.get("F", 1.0), "/F")
    volume = given["V"] + sum(given[name] for _, name in peripheral)
    quantities = {f"Vss{per}": volume / available}
    if oral and iv:
        quantities["F"] = given.get("F", np.ones_like(volume)) / available
    if "CL" in given and structure.elimination == "linear":
        quantities[f"CL{per}"] = given["CL"] / available
        quantities["MRT"] = volume / given["CL"]
        quantities["half_life"] = np.log(2) / _slowest_rate(given, peripheral)
    return quantities


def _slowest_rate(given: dict[str, Floats], peripheral: tuple[tuple[str, str], ...]) -> Floats:
    """The smallest eigenvalue of the compartments' clearances, scaled by their volumes to be symmetric."""
    roots = np.sqrt(np.column_stack([given["V"], *(given[name] for _, name in peripheral)]))
    clearances = np.zeros((*roots.shape, roots.shape[1]))
    clearances[:, 0, 0] = given["CL"] + sum(given[name] for name, _ in peripheral)
    for i, (name, _) in enumerate(peripheral, start=1):
        clearances[:, i, i], clearances[:, i, 0] = given[name], -given[name]  # eigvalsh reads the lower half
    return np.linalg.eigvalsh(clearances / roots[:, :, None] / roots[:, None, :])[:, 0]
