"""Every path under `output`, as the patterns that the rules and the stages share."""

import os

from routeprobe.core.files import STATE, digest

DOWNLOAD = "data/download/{file}"
CLAIMS = "data/claims.json"
TABLE_ONLY = "data/table_only.csv"
IMAGES = "data/images"
FETCHED = "models/{model}/{key}.json"
WEIGHTS = "models/.weights"
ACTIVATIONS = "activations/{model}/{condition}.h5"
INTERVENTIONS = "interventions/{intervention}/{model}/{condition}.h5"
IMAGE_FEATURES = "cache/image_features"
ADAPTER = "adapters/{model}/{format}"
TUNED_STUDY = "tuned"
VARIANT = "variants/{variant}"
LEASE = ".lease"

# A `key` is a hash of all that the file depends on, so a file in the store is current if it is whole.
STORE = "store"
GRAMS = STORE + "/gram/{model}/{condition}-{key}.zip"
EVIDENCE_TESTS = STORE + "/evidence_test/{model}-{key}.npz"
SIMILARITY = STORE + "/similarity/{model}-{key}.npz"
PROBES = STORE + "/probe/{model}/{condition}/{block}-{key}.npz"
INNER_FOLDS = STORE + "/inner_folds/{model}/{evidence}-{key}.npz"
PERMUTATIONS = STORE + "/permute/{model}/{condition}-{key}.npz"
TRANSFER = STORE + "/transfer/{model}-{key}.npz"
SECTIONS = STORE + "/analyse/{section}-{key}.zip"
PAGES = STORE + "/page/{key}.zip"
CONTENT_KEYS = STORE + "/keys"
MANIFESTS = STORE + "/published"

# Markers only put jobs in order. They lie in the working folder, where a dry run may write them.
MARKERS = "markers/"
PLANNED = MARKERS + "planned"
STARTED = MARKERS + "started"
EXTRACTED = MARKERS + "extract/{model}/{bundle}"
INTERVENED = MARKERS + "intervene/{model}/{bundle}"
RAN_ON_CPU = MARKERS + "model_on_cpu/{model}/{bundle}"
JOINED = MARKERS + "join_shards/{model}/{bundle}"
ASKED = MARKERS + "ask/{model}/{bundle}"


def located(output: str, name: str) -> str:
    """The path of one of these files or patterns, for the study with this output folder."""
    return os.path.join(STATE / digest(output) if name.startswith(MARKERS) else output, name)
