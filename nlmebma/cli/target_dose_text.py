"""What `nlmebma dose` prints for a direct model."""

import numpy as np

from nlmebma.dosing.target_dose import TargetDose
from nlmebma.dosing.wording import rounded
from nlmebma.prediction.summary import AVERAGE


def target_dose_text(result: TargetDose, subject: str) -> str:
    """The average's response at each dose, then the dose that is needed."""
    lines = result.table[(result.table["ID"] == subject) & (result.table["model"] == AVERAGE)]
    needed = result.needed[(result.needed["ID"] == subject) & (result.needed["model"] == AVERAGE)].iloc[0]
    shown = lines[["dose", "q2.5", "q50", "q97.5", "p_within"]]
    low, median, high = (
        rounded(needed[name]) if np.isfinite(needed[name]) else f"over {lines['dose'].max():g}"
        for name in ("q2.5", "q50", "q97.5")
    )
    best = f"No dose tried meets it often enough; the highest probability is {lines['p_within'].max():.0%}."
    if subject in result.best:
        [met] = lines.loc[lines["best"], "p_within"]
        best = f"Smallest adequate dose tried: {result.best[subject]:g}, with probability {met:.0%}."
    return "\n".join(
        [
            f"Target: {result.target}",
            shown.to_string(index=False, float_format=rounded, formatters={"dose": "{:g}".format}),
            f"Dose needed: {median} (95% interval {low} to {high}). The target is reached within the doses "
            f"tried with probability {needed['p_reached']:.0%}.",
            best,
        ]
    )
