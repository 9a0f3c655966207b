"""Imported by a fork server, this does once what each job of a tiny LLaVA would do before it reads its study."""

import gc

import helpers  # noqa: F401
import transformers

import routeprobe.extract.job  # noqa: F401
from routeprobe.analyses import all_outputs
from routeprobe.core.code import code_digest

CLASSES = """AutoProcessor AutoModelForImageTextToText CLIPImageProcessor CLIPVisionModel LlamaModel
LlavaForConditionalGeneration LlavaProcessor Qwen2Tokenizer"""

for name in CLASSES.split():
    getattr(transformers, name)
all_outputs()
code_digest("routeprobe.plan.planner")
gc.freeze()
