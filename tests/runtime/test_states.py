import numpy as np
import pandas as pd
import pytest

from symham.errors import InputError, LimitError
from symham.runtime.evaluation import evaluated
from symham.runtime.states import checked_states

FRAME = pd.DataFrame({"note": ["a", "b"], "p": [3, 4], "q": [1.0, 2.0]})


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.to_dict("list"),
        FRAME.to_records(),
        np.asarray(FRAME.to_records()),
        pd.concat([FRAME, FRAME.note], axis=1),
    ],
    ids=["frame", "dict", "records", "structured array", "unused column twice"],
)
def test_named_columns_are_matched_by_name(table):
    assert checked_states(table, ["q", "p"], "z")[0].tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.concat([FRAME, FRAME], axis=1), "more than one column q, p"),
        ({"q": [1, 2], "p": 0}, r"\(2,\) for q, \(\) for p"),
        (FRAME.astype(str), "Column q of z .* text"),
        ([10**400, 0], "too large"),
        ([1j, 0], "complex"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(InputError, match=message):
        checked_states(values, ["q", "p"], "z")


def test_a_result_beyond_any_memory_is_refused():
    with pytest.raises(LimitError, match=r"PiB.*in batches"):
        evaluated(None, np.zeros((1000, 2)), (), (10**6, 10**6), 1)
