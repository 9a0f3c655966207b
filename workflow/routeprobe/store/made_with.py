"""What made each row of an activation file. A file can hold rows that were reused or resumed from before an upgrade."""

import json
from collections.abc import Mapping
from typing import Any

import h5py

MADE_WITH = "made_with"
"""A group of text datasets, one for each of `states`, `response` and `follow_up`. Each row holds a record as JSON."""
_MACHINE = ("hardware", "routeprobe_version")


def whole_file_record(attributes: Mapping[str, Any]) -> str:
    """The libraries' versions, the hardware and our own version that a file's attributes give, as JSON."""
    return json.dumps(json.loads(attributes["versions"]) | {name: attributes[name] for name in _MACHINE})


def row_records(file: h5py.File, part: str) -> list[str]:
    """The record of one part of each row. Earlier releases kept one for the whole file."""
    if f"{MADE_WITH}/{part}" in file:
        return list(file[f"{MADE_WITH}/{part}"].asstr()[:])
    return [whole_file_record(file.attrs)] * len(file["claim_id"])


def row_counts(file: h5py.File) -> dict[str, dict[str, int]]:
    """By entry of the records, such as `torch`, how many rows hold something that was made with each of its values."""
    counts: dict[str, dict[str, int]] = {}
    for records in zip(*(row_records(file, part) for part in file.get(MADE_WITH, ["states"])), strict=True):
        for name, value in sorted({entry for record in records if record for entry in json.loads(record).items()}):
            counts.setdefault(name, {})[value] = counts.get(name, {}).get(value, 0) + 1
    return counts


def sum_up_rows(file: h5py.File) -> None:
    """Make the file's attributes name all that made its rows, and nothing else."""
    if MADE_WITH in file:
        found = {name: " and ".join(sorted(values)) for name, values in row_counts(file).items()}
        file.attrs.update({name: found.pop(name) for name in _MACHINE})
        file.attrs["versions"] = json.dumps(found, sort_keys=True)
