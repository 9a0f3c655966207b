"""Each built-in method's values on one short prompt in each family, where a single token shows.

`python tests/method_values.py` stores them for the methods whose version was raised, and for no others.
"""

import json
import tempfile
import zlib
from pathlib import Path

import numpy as np
import tiny_models
import torch
from helpers import CPU, ROOT, make_prompt, open_reader
from measuring import measure_together
from PIL import Image

from routeprobe.analyses.causal.heads.effects import HEADS
from routeprobe.analyses.causal.knockout import KNOCKOUT
from routeprobe.analyses.causal.marks.runs import MARKS
from routeprobe.analyses.causal.patching import PATCHING
from routeprobe.analyses.causal.trace import TRACING
from routeprobe.analyses.repair.outputs import REPAIRS
from routeprobe.causal.heads import all_heads, estimate_heads, patch_heads, read_heads
from routeprobe.causal.knockout import knock_out, sliding_windows
from routeprobe.causal.marks import look_at_marks
from routeprobe.causal.patching import patcher
from routeprobe.causal.trace import trace_twins
from routeprobe.causal.twins import Openings
from routeprobe.data.sets.needed import Marks
from routeprobe.repair.method import Training
from routeprobe.repair.methods import methods
from routeprobe.repair.probe import fit_probe
from routeprobe.repair.replay import Replay
from routeprobe.repair.weights import answer_direction
from routeprobe.store.runs import METHOD_VERSION

STORED = ROOT / "tests/stored/method-values.json"
BUILT_IN = {name: method for name, method in methods().items() if method.version}
VERSIONS = {
    "extraction": [METHOD_VERSION],
    "knockout": [METHOD_VERSION, KNOCKOUT.version],
    "patching": [METHOD_VERSION, PATCHING.version],
    "trace": [METHOD_VERSION, TRACING.version],
    "heads": [METHOD_VERSION, HEADS.version],
    "marks": [METHOD_VERSION, MARKS.version],
    **{name: [METHOD_VERSION, REPAIRS.version, method.version] for name, method in BUILT_IN.items()},
}
CHART = make_prompt("A wins.", "0.png")
TWIN = CHART._replace(claim_id="twin", image="1.png", label=0)


def _set_weights(model):
    """By name, so that they do not depend on how a version of Transformers starts a model."""
    for name, weight in model.named_parameters():
        drawn = np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.15, weight.shape)
        weight.copy_(torch.tensor(drawn + 1 if "norm" in name and name.endswith("weight") else drawn))


def _without_floor(measured):
    """The floor is rounding, and files without it stay current."""
    return [values for name, values in measured.items() if not name.startswith("margin_null/")]


@torch.no_grad()
def values_of(family, folder):
    """By method, a flat array."""
    rng = np.random.RandomState(0)
    # Gemma's bilinear resizing rounds differently without AVX2, so its images have their final size.
    height, width = (8, 8) if family == "gemma3" else (16, 24)
    for name in ("0.png", "1.png"):
        Image.fromarray(rng.randint(0, 256, (4, 4, 3), np.uint8).repeat(height, 0).repeat(width, 1)).save(folder / name)
    reader = open_reader(tiny_models.build(family, folder / family, edit=_set_weights), folder)
    chart, measured = reader.encoder.encode(CHART), measure_together(reader, [CHART])
    table = make_prompt("A wins.", table="a | b")
    patch = patcher([CHART, TWIN], [table], range(tiny_models.LAYERS + 1))
    twin = reader.encoder.encode(TWIN)
    readings = [read_heads(reader, encoded, CPU) for encoded in (chart, twin)]
    marks = Marks(chart.image_size, [(10, 5, 21, 30)], [(25, 9, 31, 30)])
    looked = look_at_marks(reader, chart, marks, np.random.RandomState(0), CPU, Openings(reader))
    found = {
        "extraction": [
            values[..., 0] if name.startswith("hidden/") else values
            for name, values in sorted(measured.items())
            if values.dtype == np.float32
        ],
        "knockout": _without_floor(knock_out(reader, chart, sliding_windows(tiny_models.LAYERS, 2, 1), CPU)),
        "patching": _without_floor(patch(reader, chart, CPU)),
        "trace": _without_floor(trace_twins(reader, chart, twin, [1, 3], CPU)[0]),
        "heads": [*estimate_heads(*readings), patch_heads(*readings, [[head] for head in all_heads(reader)[::5]])],
        "marks": [values.sum() for name, values in looked.items() if not name.endswith(("/map", "_null"))],
    }
    labels, groups = np.arange(12) % 2, np.arange(12) // 2
    states = rng.normal(size=(tiny_models.LAYERS + 1, 12, 32)) + labels[:, None]
    fits = [fit_probe(layer, own, labels, groups) for layer, own in enumerate(states)]
    training = Training(labels, fits, answer_direction(reader, fits[-1].probe.centre), has_image=True)
    for name, method in BUILT_IN.items():
        tried, rng = method.candidates(training), np.random.RandomState(1)
        best, _ = method.choose(training, rng.normal(1 + labels), rng.normal(labels, size=(len(tried), 12)))
        repairs = [*tried[::3], best, *best.controls(training, np.random.default_rng(0))[:1]]
        found[name] = [Replay(reader, chart, repairs, CPU).margins()]
    return {name: np.concatenate([np.ravel(part) for part in parts]).astype(float) for name, parts in found.items()}


def store():
    stored = json.loads(STORED.read_text()) if STORED.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        found = {family: values_of(family, Path(folder)) for family in tiny_models.FAMILIES}
    for method, versions in VERSIONS.items():
        values = {family: own[method].round(5).tolist() for family, own in found.items()}
        kept = stored.get(method, {})
        stored[method] = {"versions": versions} | values | (kept if kept.get("versions") == versions else {})
    lines = (f'"{method}": {json.dumps(entry)}' for method, entry in stored.items())
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    store()
