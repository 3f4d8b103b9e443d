"""The conventions by which the text values of a column are parsed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.dataset import DecimalMark
from kubetune_worker.data.parsing.names import strip_padding

# The lowercase default of `data.read.missing`.
MISSING_MARKERS = ("na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n", "?")


@dataclass(frozen=True)
class ParseOptions:
    """`data.read`, together with the conventions that were detected in the source."""

    read_options: ReadOptions
    # Applies to the columns whose own values are ambiguous.
    decimal_mark: DecimalMark | None
    uses_semicolons: bool
    # Whether the source represents nulls itself, as a DataFrame does. "NA" is then an ordinary label.
    has_native_nulls: bool = False

    @cached_property
    def missing_markers(self) -> Any:
        """An Arrow array of the lowercase texts that denote a missing value."""
        markers = self.read_options.missing
        if markers is None:
            markers = [] if self.has_native_nulls else list(MISSING_MARKERS)
        return pa.array(["", *(strip_padding(marker).lower() for marker in markers)])

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The markers that are numbers, so that -999 also matches -999.0."""
        numbers = pd.to_numeric(pd.Series(self.read_options.missing or [], dtype=object), errors="coerce")
        return list(numbers.dropna())
