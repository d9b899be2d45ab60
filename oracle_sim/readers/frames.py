"""pandas data frames, read as their CSV would be but with their types."""

import numpy as np
import pandas as pd

from oracle_sim.errors import InputError
from oracle_sim.readers.columns import Column, Ints, Sheet, refuse_size
from oracle_sim.readers.layout import Layout


def _column(title: object, series: pd.Series, places: Ints) -> Column:
    if isinstance(title, tuple):
        title = " ".join(map(str, title))
    series = series.infer_objects()
    if series.dtype.kind in "iu" or (series.dtype.kind == "f" and getattr(series.dtype, "itemsize", 8) >= 8):
        return Column.of(title, series.to_numpy(dtype=float, na_value=np.nan), places, "row")
    texts = series.astype(str).to_numpy(dtype=object, na_value="", copy=True)
    texts[series.isna().to_numpy()] = ""
    if series.dtype.kind == "f":  # a float32 stands for the decimal that it prints as
        return Column.of(title, np.where(texts == "", "nan", texts).astype(float), places, "row")
    return Column.of(title, texts, places, "row", isinstance(series.dtype, pd.CategoricalDtype))


def read(frame: pd.DataFrame, layout: Layout) -> Sheet:
    """Named levels of the index are columns too. An index without a name is left out."""
    if frame.empty:
        raise InputError("the frame is empty. Give a table with at least one row.")
    refuse_size(*frame.shape)
    places = np.arange(1, len(frame) + 1)
    if layout.numbered:
        return Sheet([_column(at + 1, frame.iloc[:, at], places) for at in range(frame.shape[1])])
    index = [
        (name, frame.index.get_level_values(at).to_series())
        for at, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    return Sheet([_column(title, series, places) for title, series in [*index, *frame.items()]])
