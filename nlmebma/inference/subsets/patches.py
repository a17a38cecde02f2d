"""What a family's proposal knows of the posterior, patch by patch."""

from dataclasses import dataclass

from nlmebma.arrays import Floats
from nlmebma.inference.subsets.chooser import Chooser
from nlmebma.inference.subsets.given_subset import Line
from nlmebma.inference.subsets.quadratic import Quadratic
from nlmebma.stats.proposals import StudentMixture

DEFENCE_SHARE = 0.08  # of the draws for a tempered patch, and of a patch's cores for its first guess
_WIDER = 1.5  # in variance, for half of the draws: it costs little, and thins out the largest weights


@dataclass(frozen=True, eq=False)
class Patch:
    """A part of the posterior over which one quadratic holds."""

    quadratic: Quadratic
    power: float  # of the quadratic likelihood: below 1 it is a defence, which suits larger variances
    first: StudentMixture  # of the core scores, less their shift
    fitted: StudentMixture
    line: Line
    log_total: float = 0.0  # its evidence, over all subsets

    @property
    def core(self) -> StudentMixture:
        fitted = StudentMixture.blend([self.fitted, self.fitted.scaled(_WIDER)], [1, 1])
        return StudentMixture.blend(
            [fitted, self.first.scaled(2 * _WIDER)], [1 - DEFENCE_SHARE, DEFENCE_SHARE]
        )


@dataclass(frozen=True, eq=False)
class Learnt:
    """All that a proposal knows."""

    patches: tuple[Patch, ...]
    shares: Floats
    chooser: Chooser
    lean: Floats  # what exact weights add to each effect's log odds
