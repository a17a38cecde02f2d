"""The screens of a run as its first, approximate answer."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from nlmebma.inference.screen import Screen
from nlmebma.spec.analysis import Analysis
from nlmebma.workflow.efforts import screened_weights

_MOST_LISTED = 20
_MOST_ESTIMATED = 3
_CAUTION = (
    "APPROXIMATE: from one climb for each candidate, with no search for other modes. Do not report these.\n"
    "Run again without --quick to carry on from here."
)


@dataclass(frozen=True, eq=False)
class Preview:
    """What `run(quick=True)` gives. These numbers have no error, and no result is written from them."""

    weights: pd.DataFrame  # approximate_weight and approximate_log_evidence by model, heaviest first
    parameters: pd.DataFrame  # estimate, low and high by model and parameter
    inclusion: dict[str, pd.Series]  # for each family, its optional effects' probabilities, highest first

    @classmethod
    def of(cls, analysis: Analysis, screens: Mapping[str, Screen]) -> "Preview":
        evidence = {model: screen.log_evidence for model, screen in screens.items()}
        weights = screened_weights(analysis, screens).to_frame("approximate_weight")
        weights = weights.assign(approximate_log_evidence=evidence)
        estimates = pd.concat({model: screen.estimates for model, screen in screens.items()}, names=["model"])
        inclusion = {
            model: screen.inclusion["approximate_probability"].sort_values(ascending=False)
            for model, screen in screens.items()
            if screen.inclusion is not None
        }
        return cls(weights.sort_values(list(weights.columns), ascending=False), estimates, inclusion)

    def weights_text(self) -> str:
        """The leading candidates' weights, a line each."""
        lines = {m: f"{weight:.2f}  (log evidence {z:.1f})" for m, weight, z in self.weights.itertuples()}
        return _listed("Approximate weights:", lines, _MOST_LISTED)

    def __repr__(self) -> str:
        parts = [self.weights_text()]
        for model in self.weights.index[:_MOST_ESTIMATED]:
            if model in self.parameters.index.unique("model"):
                rows = self.parameters.loc[model].itertuples()
                lines = {p: f"{x:<9.3g} ({low:.3g} to {high:.3g})" for p, x, low, high in rows}
                parts.append(_listed(f"Approximate estimates of {model} (about 95%):", lines, len(lines)))
            if model in self.inclusion:
                lines = {str(effect): f"{share:.2f}" for effect, share in self.inclusion[model].items()}
                parts.append(_listed(f"Approximate probabilities of being in {model}:", lines, _MOST_LISTED))
        return "\n\n".join([*parts, _CAUTION])


def _listed(title: str, lines: Mapping[str, str], most: int) -> str:
    shown = list(lines)[:most]
    width, more = max(map(len, shown), default=0), len(lines) - len(shown)
    rest = [f"  ... and {more} with less"] if more else []
    return "\n".join([title, *(f"  {name:<{width}}  {lines[name]}" for name in shown), *rest])
