"""Reading data."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Literal

from polyad import _core
from polyad._dataset import Dataset, Path


def read(
    path: Path,
    variable: str | None = None,
    *,
    keep_all: bool = False,
    align: bool = False,
    unequal: bool = False,
    layout: Literal["grid", "long", "wide", "matrix", "events"] | None = None,
    columns: Sequence[str] | None = None,
    header_line: int | None = None,
    decimal: Literal["point", "comma"] | None = None,
    unlisted: Literal["zero", "missing"] | None = None,
    encoding: str | None = None,
    matrix_order: Literal["rows", "columns"] | None = None,
) -> Dataset:
    """Read `.npy`, `.npz`, `.mat`, HDF5, netCDF, `.tns(.gz)`, a table, a workbook or a folder.

    `variable` names the array, the sheet or the column of values, where there are several.
    `keep_all` ignores PLS_Toolbox keep-lists, and `align` interpolates grids that differ. `columns`
    names a long table's modes and then its values, or a wide table's modes. `layout`,
    `header_line` and `decimal` settle what a table leaves in doubt, and `unlisted` says what the
    entries are that a file leaves out. `encoding` is that of text which is not UTF-8, and
    `matrix_order` how a `.tns` matrix is listed. With `unequal` the files of a folder may differ in
    their rows, as chromatograms do; the shorter ones end in NaN.

    A sparse tensor stays sparse, and so does a table of events: one with a row for each event or
    a column of counts. `layout="events"` says that a table is one; `columns` then names its modes.

    An array of over 256 MiB stays in its file until its `values` are asked for, so that a fit
    can take one that is larger than memory.

    >>> np.save("x.npy", np.ones((2, 3, 4)))
    >>> read("x.npy").values.shape
    (2, 3, 4)
    """
    settings = {
        "variable": variable,
        "keep_all": bool(keep_all),
        "align": bool(align),
        "unequal": bool(unequal),
        "layout": layout,
        "columns": columns.split(",") if isinstance(columns, str) else columns,
        "header_line": header_line,
        "decimal": decimal,
        "unlisted": unlisted,
        "encoding": encoding,
        "matrix_order": matrix_order,
    }
    return Dataset._from_core(_core.read(path, settings), os.path.abspath(path))
