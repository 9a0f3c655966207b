"""The one correction that made stored repairs out of date, and only on some models of Qwen3-VL's kind.

Those models add image features between their first layers. Back-patching once counted them into "layer n", while probes
did not. Only a search that patches into such a layer has other values now.
"""

import json
from contextlib import suppress
from pathlib import Path


def back_patching_part(checkpoint: str, fetched: Path) -> dict[str, str]:
    """Return the part that sets apart the fingerprint of such a search on images. `fetched` is the model's note.

    There is none where the model's configuration is not at hand, and so could not be run anyway.
    """
    with suppress(OSError, ValueError, KeyError):
        folder = checkpoint if Path(checkpoint).is_dir() else json.loads(fetched.read_bytes())["folder"]
        config = json.loads(Path(folder, "config.json").read_bytes())
        # The shallowest target after the embeddings lies an eighth of the way in.
        if config["text_config"]["num_hidden_layers"] // 8 <= len(config["vision_config"]["deepstack_visual_indexes"]):
            return {"back_patching": "layer_output"}
    return {}
