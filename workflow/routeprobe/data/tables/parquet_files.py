"""A Parquet file as its writer shows it: with the index and types of pandas, and the classes of `datasets`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from routeprobe.core.errors import InputError
from routeprobe.data.cells import StoredImage, StoredImages, is_year, read_number
from routeprobe.data.tables.rows import Limits
from routeprobe.data.tables.shown_values import shown

MAX_STORED_IMAGE_BYTES = 1_000_000_000
_BATCH_ROWS = 32  # A value that repeats is stored once, so a few rows may unpack to more than the whole file.
_SAVED_INDEX = re.compile(r"__index_level_\d+__")

Column = tuple[str, list[str]]


def parquet_lines(path: Path, limits: Limits, has_row_labels: bool) -> Iterator[list[str]]:
    """The header, then each row, as text."""
    # By default, pyarrow would hold a second copy of all the images while it reads them.
    with ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        pictures = [field.name for field in file.schema_arrow if _holds_images(field.type)]
        others = [name for name in file.schema_arrow.names if name not in pictures]
        _check_size(path, file, others, limits)
        frame = pd.read_parquet(path, columns=others, to_pandas_kwargs={"integer_object_nulls": True})
        # `datasets` keeps the index of a pandas frame as a column.
        if saved := [name for name in frame.columns if _SAVED_INDEX.fullmatch(str(name))]:
            frame = frame.set_index(saved).rename_axis([None] * len(saved))
        classes = _class_names(file.schema_arrow)
        columns = [(_header(name), _texts(values, classes.get(str(name), {}))) for name, values in frame.items()]
        index = _index_columns(frame.index)
        if frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index):
            index = index if has_row_labels and columns and _labels_rows(path, index[0][1], columns[0][1]) else []
        columns = index + columns + _image_columns(path, file, pictures)
    return map(list, zip(*([name, *cells] for name, cells in columns), strict=True))


def _check_size(path: Path, file: ParquetFile, names: list[str], limits: Limits) -> None:
    groups = [file.metadata.row_group(place) for place in range(file.metadata.num_row_groups)]
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    limits.check(path, file.metadata.num_rows, sum(chunk.num_values for chunk in chunks))
    texts = [chunk for chunk in chunks if chunk.path_in_schema.partition(".")[0] in names]
    limits.check(path, size=sum(chunk.total_uncompressed_size for chunk in texts))
    size = 0
    for batch in file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
        size += sum((part.dictionary_decode() if pa.types.is_dictionary(part.type) else part).nbytes for part in batch)
        limits.check(path, size=size)


def _class_names(schema: pa.Schema) -> dict[str, dict[str, str]]:
    """For each `ClassLabel` column, its classes' names by their numbers."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    return {
        name: {str(number): str(label).strip() for number, label in enumerate(feature["names"])}
        for name, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }


def _index_columns(index: pd.Index) -> list[Column]:
    return [(shown(name), _texts(index.get_level_values(level), {})) for level, name in enumerate(index.names)]


def _labels_rows(path: Path, index: list[str], first_column: list[str]) -> bool:
    """Whether whole numbers in an index with no name are labels, and not what filtering left of the rows' numbers."""
    if all(map(is_year, index)):
        return True
    is_only_reordered = set(index) == set(map(str, range(len(set(index)))))
    if is_only_reordered or all(map(is_year, first_column)) or None in map(read_number, filter(None, first_column)):
        return False
    raise InputError(
        f"{path}: its index ({', '.join(index[:3])}…) has no name, so it could hold labels or old row numbers. "
        "Name it with rename_axis, or save the table with index=False."
    )


def _header(name: object) -> str:
    return " ".join(filter(None, map(_text, name if isinstance(name, tuple) else [name])))


def _texts(values: pd.Series | pd.Index, classes: dict[str, str]) -> list[str]:
    return [classes.get(text, text) for text in map(_text, values.array)]


def _text(value: object) -> str:
    if isinstance(value := _plain(value), list | dict):  # As in a CSV file, where a list is a cell that holds JSON.
        return json.dumps(value, ensure_ascii=False, default=shown)
    return shown(value)


def _plain(value: object) -> object:
    """The value in Python's own types, with None for what is missing and 12 for 12.0."""
    if isinstance(value, np.ndarray | list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if pd.isna(value):
        return None
    if isinstance(value, np.float32 | np.float16):
        value = float(f"{float(str(value)):.7g}")  # Widened, a single-precision 0.1 would show as 0.10000000149.
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    return value.item() if isinstance(value, np.integer | np.bool_) else value


def _holds_images(kind: pa.DataType) -> bool:
    """Whether a column holds bytes, the pair of bytes and path that `datasets` saves for an image, or lists of them."""
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _holds_images(kind.value_type)
    if pa.types.is_struct(kind):
        return "bytes" in kind.names
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _image_columns(path: Path, file: ParquetFile, names: list[str]) -> list[Column]:
    """Cells with the same bytes share one `StoredImage`, as many claims are about one chart."""
    images: dict[bytes, StoredImage] = {}
    size = 0

    def cell(value: object) -> str:
        nonlocal size
        if isinstance(value, list) and value:
            return cell(value[0]) if len(value) == 1 else StoredImages(list(map(cell, value)))
        if isinstance(value, dict):
            return cell(value["bytes"]) or shown(value.get("path"))
        if not isinstance(value, bytes) or not value:
            return ""
        if value not in images:
            images[value], size = StoredImage(value), size + len(value)
        return images[value]

    columns: dict[str, list[str]] = {name: [] for name in names}
    for batch in file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False) if names else ():
        for name, values in batch.to_pydict().items():
            columns[name] += map(cell, values)
        if size > MAX_STORED_IMAGE_BYTES:
            raise InputError(
                f"{path} holds more than the limit of {MAX_STORED_IMAGE_BYTES // 10**6:,} MB of images. "
                "Save them as files, and give their paths."
            )
    return list(columns.items())
