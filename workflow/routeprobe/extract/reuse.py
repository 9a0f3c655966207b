"""Find the claims that a model has already been shown, in any of its finished files.

A claim is known by what the model saw: the rendered prompt and the images' bytes. Ids, labels and groups play no part.
A question's margin and lens, which are kept with its states, also depend on its stated answer and its foil.
The state before the answer depends on the response, and so is only ever taken from the file that gives the response.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from routeprobe.answers.binary import BINARY
from routeprobe.config.poolings import POOLINGS
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest
from routeprobe.data.image_files import DRAWN_PREFIX
from routeprobe.store import thinking
from routeprobe.store.activations import (
    ROWS_AT_ONCE,
    MeasuredRows,
    Measurements,
    have_same_weights,
    open_activations,
    read_rows,
)
from routeprobe.store.image_states import States, places_in, read_states
from routeprobe.store.made_with import MADE_WITH, row_records
from routeprobe.store.merged_adapters import has_wrong_adapter
from routeprobe.store.responses import FOLLOW_UP_MARGIN, same_under_limit
from routeprobe.store.runs import FOLLOW_UP

_RESPONSE_FIELDS = ("response", "stop_reason", "tokens/generated")
_THINKING_FIELDS = (thinking.STATES, f"{thinking.GROUP}/")
_STATE_FIELDS = (
    *(f"hidden/{pooling.name}" for pooling in POOLINGS),
    "attention/",
    "margin",
    "lens",
    "tokens/total",
    "tokens/image",
    "batch_size",
)
Seen = tuple[str, tuple[str, ...]]
"""The prompt's text, and a hash of each of its images."""


class Reusable:
    """By row of the new file, the earlier file and row that hold its states, and those that hold its response.

    Iterating gives those values, each with the record of what made it.
    """

    def __init__(
        self,
        folder: Path,
        seen: Sequence[Seen],
        forced: Sequence[tuple[str, str]],
        attributes: Mapping[str, Any],
        image_defaults: Mapping[str, Any],
    ) -> None:
        """`forced` is each row's answer and foil, empty for claims. `attributes` are the new file's, as stored."""
        self._forced, self._attributes, self._image_defaults = forced, attributes, image_defaults
        self.states: dict[int, tuple[Path, int]] = {}
        self.responses: dict[int, tuple[Path, int]] = {}
        self.reasonings: dict[int, list[int]] = {}
        """The tokens of those responses that think, but whose margin was taken for other answers."""
        self._thoughts: dict[int, tuple[Path, int]] = {}
        self.follow_ups: dict[tuple[int, str], Measurements] = {}
        """By row and by the response that it followed."""
        self._images: dict[str, tuple[Path, int]] = {}
        self._rows: dict[Seen, list[int]] = {}
        self._rows_forced: dict[tuple[Seen, tuple[str, str]], list[int]] = {}
        for row, one in enumerate(seen):
            self._rows.setdefault(one, []).append(row)
            self._rows_forced.setdefault((one, forced[row]), []).append(row)
        self._drawings: dict[tuple[str, str], str] = {}
        # A file of mismatched evidence may hold no images. Those of its format, read before it, then stand in.
        paths = [*folder.glob("*.h5"), *folder.glob(".saved/*/*.h5")]
        for path in sorted(paths, key=lambda path: ("_mismatched" in str(path.relative_to(folder)), path)):
            with suppress(InputError, FileNotFoundError), open_activations(path) as file:
                self._look_in(path, file)

    def __iter__(self) -> MeasuredRows:
        parts = (
            ("states", self.states, _STATE_FIELDS),
            ("response", self.responses, _RESPONSE_FIELDS),
            ("response", self._thoughts, _THINKING_FIELDS),
        )
        for part, found, fields in parts:
            for path in {path for path, _ in found.values()}:
                with open_activations(path) as file:
                    records = np.array(row_records(file, part))
                    own = sorted(row for row, (source, _) in found.items() if source == path)
                    for start in range(0, len(own), ROWS_AT_ONCE):
                        rows = own[start : start + ROWS_AT_ONCE]
                        places = [found[row][1] for row in rows]
                        yield rows, read_rows(file, places, fields) | {f"{MADE_WITH}/{part}": records[places]}

    def pass_over_responses(self, rows: Iterable[int]) -> None:
        """Give no response for these rows, which have their own."""
        for row in rows:
            for found in (self.responses, self.reasonings, self._thoughts):
                found.pop(row, None)

    def image_states(self, image_digest: str) -> States | None:
        """The encoder's and the projector's pooled outputs for the image with this hash, if a file holds them."""
        if image_digest not in self._images:
            return None
        path, place = self._images[image_digest]
        with open_activations(path) as file:
            return read_states(file, place)

    def _look_in(self, path: Path, file: h5py.File) -> None:
        if "hidden" not in file:  # Sets that were not run.
            return
        theirs, ours = file.attrs, self._attributes
        is_alike = all(theirs.get(name, 1) == ours[name] for name in ("dtype", "method"))
        if not (is_alike and have_same_weights(theirs, ours)) or has_wrong_adapter(theirs):
            return
        has_image = "attention" in file
        if has_image and self._image_options(theirs) != self._image_options(ours):
            return
        has_states = _answers(theirs) == _answers(ours) and all(
            pooling.name in file["hidden"] for pooling in POOLINGS if has_image or not pooling.needs_image
        )
        images = [
            [first, *json.loads(further or "[]")] if first else []
            for first, further in zip(_texts(file, "image"), _texts(file, "further_images"), strict=True)
        ]
        digests = {name: self._image_digest(file, name) for name in set(chain(*images))}
        self._images |= {digests[name]: (path, place) for name, place in places_in(file).items()}
        forced = list(zip(_texts(file, "answer"), _texts(file, "foil"), strict=True))
        columns = zip(_texts(file, "prompt"), images, self._usable_responses(file), strict=True)
        follow_ups, thinks = self._usable_follow_ups(file), thinking.thinking_rows(file)
        # Only a higher limit asks for the state after the reasoning, where an earlier release stored none.
        may_lack_state = thinking.GROUP not in file and _limit(ours) <= _limit(theirs)
        responses = _texts(file, "response") if follow_ups else []
        offered: dict[object, set[tuple[str, str]]] = {}
        for place, (text, names, has_response) in enumerate(columns):
            # With no evidence, thousands of questions may be one prompt. A repeat can only bring new forced answers.
            seen = (text, tuple(digests[name] for name in names))
            follows = responses[place] if place in follow_ups else None
            earlier = offered.setdefault((seen, has_response, thinks[place], follows), set())
            if forced[place] in earlier:
                continue
            rows = self._rows_forced.get((seen, forced[place]), []) if earlier else self._rows.get(seen, [])
            earlier.add(forced[place])
            for row in rows:
                if is_forced_alike := has_states and forced[place] == self._forced[row]:
                    self.states.setdefault(row, (path, place))
                if has_response and (may_lack_state or not thinks[place]):
                    self.responses.setdefault(row, (path, place))
                elif has_response and thinking.GROUP in file:
                    self._take_thinking(row, file, (path, place), is_forced_alike)
                if follows is not None:
                    self.follow_ups.setdefault((row, follows), follow_ups[place])

    def _take_thinking(self, row: int, file: h5py.File, source: tuple[Path, int], is_forced_alike: bool) -> None:
        if is_forced_alike and row not in self._thoughts:
            self.responses[row] = self._thoughts[row] = source
            self.reasonings.pop(row, None)
        elif row not in self._thoughts and row not in self.reasonings:
            self.responses[row], self.reasonings[row] = source, json.loads(file[thinking.TOKEN_IDS][source[1]])

    def _usable_follow_ups(self, file: h5py.File) -> dict[int, Measurements]:
        theirs, ours = (json.loads(one["fingerprint"]).get(FOLLOW_UP) for one in (file.attrs, self._attributes))
        if not ours or theirs != ours or _answers(file.attrs) != _answers(self._attributes):
            return {}
        margins, records = file[FOLLOW_UP_MARGIN][:], np.array(row_records(file, FOLLOW_UP))
        return {
            place: {FOLLOW_UP_MARGIN: margins[[place]], f"{MADE_WITH}/{FOLLOW_UP}": records[[place]]}
            for place in np.flatnonzero(np.isfinite(margins)).tolist()
        }

    def _usable_responses(self, file: h5py.File) -> list[bool]:
        """Whether each row's response can be kept."""
        theirs, ours = (json.loads(attributes["decoding"]) for attributes in (file.attrs, self._attributes))
        if not ours or theirs.get("repetition_penalty") != ours["repetition_penalty"]:
            return [False] * len(file["prompt"])
        return same_under_limit(file, ours["max_new_tokens"])

    def _image_options(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        options = json.loads(attributes["image_options"])
        return {name: value for name, value in options.items() if value != self._image_defaults.get(name)}

    def _image_digest(self, file: h5py.File, name: str) -> str:
        if not name.startswith(DRAWN_PREFIX):
            return Path(name).stem
        drawing = (json.loads(file.attrs["fingerprint"]).get("drawings"), name)
        if f"evidence/{name}" in file:
            self._drawings[drawing] = digest(bytes(file[f"evidence/{name}"][:]))
        return self._drawings.get(drawing, "unknown")


def _texts(file: h5py.File, name: str) -> list[str]:
    """A dataset's text for each row. It is empty where only files of questions have that dataset."""
    return list(file[name].asstr()[:]) if name in file else [""] * len(file["prompt"])


def _limit(attributes: Mapping[str, Any]) -> int:
    return int(json.loads(attributes["decoding"]).get("max_new_tokens", 0))


def _answers(attributes: Mapping[str, Any]) -> dict[str, str]:
    return json.loads(attributes["answers"]) if "answers" in attributes else BINARY.recorded
