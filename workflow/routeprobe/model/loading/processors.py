"""A model's processor: its tokenizer, its image processor and its chat template."""

from copy import copy, deepcopy
from pathlib import Path
from typing import Any

from PIL.Image import Image
from transformers import AutoProcessor

_VOCABULARY_FILES = ["tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt", "spiece.model", "tekken.json"]


def has_tokenizer(folder: Path) -> bool:
    """Whether a vocabulary is saved there. Without one Transformers builds an empty tokenizer, and says nothing."""
    return any((folder / file).exists() for file in _VOCABULARY_FILES)


def read_processor(folder: Path) -> Any:
    """The processor that is saved in a checkpoint's folder."""
    return AutoProcessor.from_pretrained(folder, trust_remote_code=False)


def take_adapters_parts(processor: Any, adapter: Path) -> None:
    """Give a checkpoint's processor each part that was saved with the adapter, which was trained on that part."""
    saved, _ = type(processor).get_processor_dict(adapter)
    # A trainer may save the tokenizer alone, whose template need not be the processor's even in the checkpoint.
    unchanged = (None, processor.tokenizer.chat_template)
    templates = [saved.get("chat_template")]
    if has_tokenizer(adapter):
        processor.tokenizer = type(processor.tokenizer).from_pretrained(adapter)
        templates.append(processor.tokenizer.chat_template)
    processor.chat_template = next((one for one in templates if one not in unchanged), processor.chat_template)
    if "image_processor" in saved or (adapter / "preprocessor_config.json").exists():
        processor.image_processor = type(processor.image_processor).from_pretrained(adapter)


def remembering_pixels(processor: Any) -> Any:
    """A copy of the processor that does not resize and normalise the same images for two prompts in a row."""
    last: list[tuple[Any, Any]] = [(None, None)]
    own = copy(processor)
    own.image_processor = copy(processor.image_processor)

    def preprocess(images: Any, *arguments: Any, **options: Any) -> Any:
        if not _are_pictures(images):
            return processor.image_processor.preprocess(images, *arguments, **options)
        known = last[0]
        if known[0] != (asked := (images, arguments, deepcopy(options))):
            last[0] = known = asked, processor.image_processor.preprocess(images, *arguments, **options)
        return deepcopy(known[1])  # Processors take it apart.

    own.image_processor.preprocess = preprocess
    return own


def _are_pictures(images: Any) -> bool:
    return all(map(_are_pictures, images)) if isinstance(images, list) else isinstance(images, Image)
