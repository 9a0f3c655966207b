"""Tell the files in which release 662934c measured another model than the adapter's, so that only those are made again.

That release merged an adapter into the weights, and read nothing else from its folder.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from routeprobe.config.adapter import extra_weight_files

UNMERGED = "adapter_is_unmerged"
"""The attribute of a file whose adapter ran as it was trained."""
_IMAGE_SIZES = ("size", "min_pixels", "max_pixels", "max_patches", "crop_to_patches", "do_image_splitting")


def has_wrong_adapter(attributes: Mapping[str, Any]) -> bool:
    """Whether a file's adapter was merged, and that changed its numbers. False where the adapter is not at hand."""
    adapter = Path(attributes.get("adapter") or "")
    if attributes.get(UNMERGED) or not attributes.get("adapter") or not (adapter / "adapter_config.json").exists():
        return False
    if attributes["dtype"] != "float32" or extra_weight_files(adapter):
        return True
    base = _base_folder(attributes)
    return base is not None and (_changes_tied_matrix(adapter, base) or _changes_prompts(adapter, base))


def _base_folder(attributes: Mapping[str, Any]) -> Path | None:
    if Path(attributes["checkpoint"], "config.json").exists():
        return Path(attributes["checkpoint"])
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(attributes["checkpoint"], "config.json", revision=attributes["revision"])
    return Path(config).parent if isinstance(config, str) else None


def _changes_tied_matrix(adapter: Path, base: Path) -> bool:
    config, targets = _json(base / "config.json"), str(_json(adapter / "adapter_config.json")["target_modules"])
    is_tied = any(part.get("tie_word_embeddings") for part in (config, config.get("text_config") or {}))
    return is_tied and ("lm_head" in targets or "embed_tokens" in targets)


def _changes_prompts(adapter: Path, base: Path) -> bool:
    own, known = _image_settings(adapter), _image_settings(base)
    has_other_images = any(own[name] != known[name] for name in _IMAGE_SIZES if own.get(name) and known.get(name))
    return has_other_images or not _templates(adapter) <= _templates(base)


def _image_settings(folder: Path) -> dict[str, Any]:
    return _json(folder / "processor_config.json").get("image_processor") or _json(folder / "preprocessor_config.json")


def _templates(folder: Path) -> set[str]:
    found = [_json(folder / name).get("chat_template") for name in ("chat_template.json", "tokenizer_config.json")]
    found += [path.read_text(encoding="utf-8") for path in folder.glob("chat_template.jinja")]
    return {str(template) for template in found if template}


def _json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}
