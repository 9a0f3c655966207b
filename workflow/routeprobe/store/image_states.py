"""How a model's file holds the encoder's and the projector's pooled outputs: once for each image."""

from collections.abc import Mapping

import h5py
import numpy as np

from routeprobe.store.activations import ClaimsView, open_activations

IMAGE_STATES = "image_states"
"""The group of the file. It is also the part of a fingerprint which says that they were kept, if the model has them."""
PARTS = ("encoder", "projector")
SIDE = 4
"""The cells along each side of the grid."""
States = dict[str, np.ndarray]
"""By part, (1 + SIDE * SIDE, width): the mean of all tokens, then each cell's mean in reading order."""


def as_datasets(by_image: Mapping[str, States]) -> dict[str, np.ndarray]:
    """Return the file's datasets for the images of these names."""
    if not by_image:
        return {}
    names = sorted(by_image)
    datasets = {part: np.stack([by_image[name][part] for name in names]) for part in PARTS}
    datasets["image"] = np.array(names, h5py.string_dtype())
    return {f"{IMAGE_STATES}/{name}": values for name, values in datasets.items()}


def places_in(file: h5py.File) -> dict[str, int]:
    """Return the place of each image whose states the file holds, by its name."""
    names = file[f"{IMAGE_STATES}/image"].asstr()[:] if IMAGE_STATES in file else []
    return {name: place for place, name in enumerate(names)}


def read_states(file: h5py.File, place: int) -> States:
    """Return the states of the image at this place."""
    return {part: file[f"{IMAGE_STATES}/{part}"][place] for part in PARTS}


def are_in(claims: ClaimsView) -> bool:
    """Return whether the file holds them."""
    return claims.has(IMAGE_STATES)


def were_sought(claims: ClaimsView) -> bool:
    """Return whether the file would hold them if its model had the two sites."""
    return IMAGE_STATES in claims.json_attribute("fingerprint")


def of_rows(claims: ClaimsView, rows: np.ndarray) -> States:
    """Return by part the states of the images that these claims show: (rows, 1 + SIDE * SIDE, width)."""
    names = claims.read("image")[rows]
    with open_activations(claims.path) as file:
        places = places_in(file)
        images = [read_states(file, places[name]) for name in names]
    return {part: np.stack([states[part] for states in images]) for part in PARTS}
