"""What the candidates imply about the layout of the data, beyond [data] itself."""

import re
from collections.abc import Collection

from nlmebma.spec.candidate import Candidate
from nlmebma.spec.compartments import COMPARTMENTS, DEPOT
from nlmebma.spec.data_settings import DataSettings

_LIKE_A_PREDICTOR = re.compile(r"DOS|CONC|AUC|EXPO|^C(P|MAX|MIN|AV|AVG|SS)?$")


def with_implied(data: DataSettings, candidates: Collection[Candidate]) -> DataSettings:
    """Let CMT name the equations' states, and let direct models do without TIME and ID."""
    structures = [candidate.structure for candidate in candidates]
    named = {state: state for each in structures if each.name and not each.source for state in each.states}
    states = {key: state for key, state in named.items() if key.lower() not in (DEPOT, COMPARTMENTS[0])}
    timeless = all(each.is_timeless for each in structures)
    timeless &= not any("TIME" in map(str.upper, candidate.columns) for candidate in candidates)
    columns = [column for each in structures for column in each.columns if column.isidentifier()]
    likeliest = next(filter(_LIKE_A_PREDICTOR.search, columns), next(iter(columns), None))
    return data.model_copy(
        update={
            "states": states | data.states,
            "predictor": (data.predictor or likeliest) if timeless else None,
            "timeless": timeless,
            "modelled": tuple(sorted({name.upper() for each in candidates for name in each.columns})),
            "independent_rows": timeless and not any(each.random or each.iov for each in candidates),
        }
    )
