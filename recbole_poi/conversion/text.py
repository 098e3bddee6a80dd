"""Columns of text, held in Arrow so that millions of cells cost no Python objects."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pd.ArrowDtype(pa.string())


def to_number(text: pd.Series) -> np.ndarray:
    """Text as float64, with a decimal point or comma; NaN where it is no number."""
    values = pa.array(text)
    try:
        return np.asarray(values.cast(pa.float64())).copy()
    except pa.ArrowInvalid:
        values = pc.replace_substring(pc.replace_substring(pc.utf8_normalize(values, "NFKC"), ",", "."), "−", "-")
        numeric = pc.match_substring_regex(values, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        return np.asarray(pc.if_else(numeric, values, "nan").cast(pa.float64())).copy()
