"""States that CMT names, and endpoints that it tells apart."""

import pytest

from nlmebma.errors import InputError
from nlmebma.records.study_data import read_study
from nlmebma.spec.analysis import Analysis

HEADER = "ID,TIME,EVID,AMT,CMT,DV,WT,PERIOD"
START = "1,0,1,100,1,.,70,1 1,2,0,0,2,3,70,1 1,4,0,0,3,9,70,1 1,4,2,0,-3,.,70,1"


@pytest.fixture
def study(write):
    """Read rows of plasma (CMT 2) and urine (3), under a model with this renal clearance."""

    def study(rows, renal="0.5", **data):
        path = write(f"{HEADER} {rows}".replace(" ", "\n"))
        analysis = Analysis(
            data={"train": str(path), "route": "oral", "endpoint": "CMT", "states": {"3": "urine"}} | data,
            endpoints={"C": {"value": 2}, "urine": {"value": 3, "unit": "mg"}},
            structures={"renal": {"equations": f"d/dt(urine) = C * {renal}"}},
            parameters={"CL": 1, "V": 20, "KA": 1, "sigma_add": {"sd": 1}},
            models={"one": {"compartments": 1, "structure": "renal", "error": "additive"}},
        )
        return read_study(analysis)[0]

    return study


@pytest.mark.parametrize(
    ("rest", "emptied"),
    [
        ("1,24,2,0,3,.,70,1 1,28,0,0,3,2,70,1", [4, 24]),
        ("1,24,2,0,3,.,70,1 1,28,0,0,-3,2,70,1", [4, 24, 28]),
        ("1,4,2,0,3,.,70,1 1,24,2,0,3,.,70,1 1,28,0,0,3,2,70,1", [4]),  # on since 4
        ("1,24,2,0,3,.,70,1 1,28,2,0,3,.,70,1", [4]),  # times to predict
        ("1,24,0,0,3,.,70,1 1,28,0,0,3,2,70,1", [4]),  # a lost sample
    ],
)
def test_a_collection_starts_where_nonmem_switches_the_compartment_on(study, rest, emptied):
    records = study(f"{START} {rest}")
    assert records.events["TIME"][records.named_states["URINE"]].tolist() == emptied
    assert any("start of a collection" in note for note in records.notes) == (24 in emptied)


def test_another_event_may_be_in_a_compartment_that_is_no_endpoint(study):
    assert study(f"{START} 1,9,2,0,1,.,75,1").notes[-1] == "1 row with no endpoint predicted as C (row 6)."
    with pytest.raises(InputError, match="row 6, column CMT: 1 is not the value of an endpoint"):
        study(f"{START} 1,9,0,0,1,5,75,1")


def test_a_dose_into_an_unknown_compartment_is_told_of_states(study):
    with pytest.raises(InputError, match=r"found '7'.* as in states = "):
        study(f"{START} 1,9,1,5,7,.,70,1")


def test_periods_that_share_a_sample_are_no_endpoints(study):
    def rows(period):
        return " ".join(f"1,{time},0,0,2,3,70,{period(time)}" for time in range(5, 45))

    assert study(f"{START} {rows(lambda _: 1)} 1,44,0,0,2,3,70,2").is_observation.sum() == 43
    with pytest.raises(InputError, match="more than one endpoint"):
        study(f"{START} {rows(lambda time: 1 + time % 2)} 1,44,0,0,2,3,70,2")


@pytest.mark.parametrize(
    ("formula", "allowed"),
    [
        ("WT / 70", False),
        ("ifelse(WT == 0, 70, WT)", False),
        ("ifelse(WT == -99, 70, WT)", True),
        ("ifelse(wt > 0, WT, 70)", True),
    ],
)
def test_a_code_for_no_value_is_refused_unless_the_formula_sets_it_apart(study, formula, allowed):
    rows = f"{START} 2,0,1,100,1,.,-99,1 2,2,0,0,2,3,-99,1"
    for keys in ({"renal": formula}, {"renal": "SIZE", "derive": {"SIZE": formula}}):
        if allowed:
            assert study(rows, **keys).n_subjects == 2
        else:
            with pytest.raises(InputError, match="rows 6, 7, column WT: -99 looks like a code"):
                study(rows, **keys)


def test_a_switch_asks_for_no_urine_and_the_table_names_each_endpoint(study):
    table = study(f"1,0,2,0,3,.,70,1 {START} 1,4,2,0,3,.,70,1 1,8,2,0,3,.,70,1").as_table()
    assert table["ENDPOINT"].fillna("").tolist() == ["C", "", "C", "urine", "urine", "C", "urine"]
