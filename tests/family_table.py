"""The docs' table of families and features, as a tiny copy of each shows them. Run this file to write it."""

import re
import tempfile
from pathlib import Path

import numpy as np
import tiny_models
from comparisons import PROMPTS
from helpers import ROOT, open_reader
from measuring import measure_together
from PIL import Image

from routeprobe.core.errors import InputError
from routeprobe.extract.self_check import require_faithful
from routeprobe.model.families import is_tested
from routeprobe.model.fast_paths import FastPath
from routeprobe.model.sites import Site

PAGE = ROOT / "docs/own-model.md"
NAMES = {
    "qwen2_vl": "Qwen2-VL",
    "qwen2_5_vl": "Qwen2.5-VL",
    "qwen3_vl": "Qwen3-VL",
    "qwen3_vl_moe": "Qwen3-VL-MoE",
    "qwen3_5": "Qwen3.5",
    "qwen3_5_moe": "Qwen3.5-MoE",
    "internvl": "InternVL",
    "idefics3": "Idefics3, SmolVLM",
    "gemma3": "Gemma 3",
    "gemma4": "Gemma 4",
    "mistral3": "Mistral 3",
    "llava": "LLaVA",
    "llava_onevision": "LLaVA-OneVision",
    "llava_next": "LLaVA-NeXT",
    "glm4v": "GLM-4.1V",
    "aya_vision": "Aya Vision",
    "lfm2_vl": "LFM2-VL",
}
HEADER = [
    "| Family | `model_type` | Compared first | Fast paths | Attention | Attention maps | Logit lens | Image sites |",
    "| --- " * 8 + "|",
]
_TABLE = re.compile(r"^\| Family \| `model_type` .*\n(?:\|.*\n)*", re.MULTILINE)


def row_of(family, reader):
    """It leaves the reader with the fast paths that a job would use."""
    if not is_tested(reader.model.config):
        require_faithful(family, reader, list(map(reader.encoder.encode, PROMPTS[1:3])))
    measured = measure_together(reader, PROMPTS[:1])
    attends = np.isfinite(measured["attention/image_mass"][0])
    has_maps = "attention/map" in measured and np.isfinite(measured["attention/map"][0, attends]).all()
    paths = ", ".join(path for path in FastPath if path in reader.fast_paths).capitalize() or "None"
    cells = [
        NAMES[family],
        f"`{reader.model.config.model_type}`",
        not is_tested(reader.model.config),
        "All" if reader.fast_paths == set(FastPath) else paths,
        "All layers" if attends.all() else "Not in recurrent layers",
        has_maps,
        np.isfinite(measured["lens"]).all(),
        _has_image_sites(reader),
    ]
    return f"| {' | '.join(cell if isinstance(cell, str) else 'Yes' if cell else 'No' for cell in cells)} |"


def _has_image_sites(reader):
    try:
        with reader.hooks.record([(Site.ENCODER_OUTPUT, 0), (Site.PROJECTOR_OUTPUT, 0)]) as recorded:
            reader.collate([reader.encoder.encode(PROMPTS[0])])
    except InputError:
        return False
    return all(recorded.values())


def documented():
    """The table's lines."""
    return _TABLE.search(PAGE.read_text())[0].splitlines()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, size in {"wide.png": (200, 90), "tall.png": (100, 170)}.items():
            Image.linear_gradient("L").resize(size).save(Path(scratch, name))
        readers = {name: open_reader(tiny_models.build(name, Path(scratch, name)), Path(scratch)) for name in NAMES}
        table = "\n".join([*HEADER, *(row_of(*pair) for pair in readers.items()), ""])
    PAGE.write_text(_TABLE.sub(table, PAGE.read_text()))
