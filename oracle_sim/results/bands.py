"""Where optima are bracketed, the band that holds each mean of the summary, but for its sampling error."""

import pandas as pd


def band(rows: pd.DataFrame, name: str) -> tuple[pd.Series, pd.Series]:
    """Its two ends, which are equal where nothing is open. The fit is the score that was found."""
    open_above, open_below = rows.deviation_upper_mean - rows.deviation_mean, rows.oracle - rows.oracle_lower
    value = rows[name if name in rows else f"{name}_mean"]
    below, above = {
        "oracle": (open_below, 0),
        "deviation": (0, open_above),
        "slack": (open_below, 2 * open_above),
    }.get(name, (0, 0))
    return value - below, value + above
