"""missing=level, in a column whose gaps are marked in several ways."""

import numpy as np
import pandas as pd
import pytest

from oracle_sim.readers.tables import Layout, read_table


@pytest.mark.parametrize(("first", "second", "categorical"), [("red", "blue", None), ("1", "2", "x")])
def test_all_marks_of_a_gap_are_one_level(first: str, second: str, categorical: str | None) -> None:
    layout = Layout(label="y", missing="level", categorical=categorical)
    mixed, alike = (
        read_table(pd.DataFrame({"x": [first, second, *gaps], "y": [1, 0, 0, 1, 1]}), layout)
        for gaps in (["NA", "?", ""], ["", "", ""])
    )
    assert len(mixed.points) == 3
    np.testing.assert_array_equal(mixed.points, alike.points)
    np.testing.assert_array_equal(mixed.counts, alike.counts)
