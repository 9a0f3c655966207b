import json
from pathlib import Path

import pytest

from routeprobe.config.checkpoint import declared_layer_count
from routeprobe.config.settings import ModelSettings
from routeprobe.data.prompts import Prompt
from routeprobe.extract.checkpoints import open_checkpoint
from routeprobe.extract.loading import Placement, load_model
from routeprobe.extract.reader import Reader
from routeprobe.extract.tokens import PromptEncoder

ROOT = Path(__file__).parents[1]
SCITAB = ROOT.parent / "shared/data/scitab/sci_tab.json"
needs_scitab = pytest.mark.skipif(not SCITAB.exists(), reason="SciTab is not in ../shared/data/scitab")
CPU = Placement(gpus=0, dtype="float32", batch_size=8, batch_tokens=1024)


def make_prompt(claim, image=None, table=None):
    evidence = [("template", "Table: "), ("table", table), ("template", "\n")] if table else []
    parts = (*evidence, ("template", "Check '"), ("claim", claim), ("template", "' now."))
    return Prompt(claim, 1, "group", True, "You verify claims.", parts, image)


def open_reader(folder, images, placement=CPU, **image_options):
    settings = ModelSettings(checkpoint=str(folder), layers=declared_layer_count(folder), image=image_options)
    checkpoint = open_checkpoint("tiny", settings, folder)
    encoder = PromptEncoder(checkpoint.processor, checkpoint.config.image_token_id, image_options, images)
    return Reader(load_model("tiny", checkpoint, placement), encoder)


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path
