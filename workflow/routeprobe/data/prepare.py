"""Write the claims and their images where the model jobs read them."""

from pathlib import Path

import pandas as pd
from tqdm import tqdm

from routeprobe.data.draw import chart_png
from routeprobe.data.images import decode_image
from routeprobe.data.sources import DRAWN_PREFIX, load_source
from routeprobe.files import code_digest, write_bytes, write_text
from routeprobe.plan.study import Study
from routeprobe.spreadsheet import write_csv


def prepare_data(study: Study) -> None:
    dataset, images = load_source(study.settings, study.source)
    for name, (reference, read) in images.to_copy.items():
        content = read()
        decode_image(content, reference)
        write_bytes(study.images / name, content)

    drawn_by, drawing_code = study.images / ".drawn-by", code_digest("data/draw.py")
    if not (drawn_by.exists() and drawn_by.read_text() == drawing_code):
        _remove_drawings(study.images)
        write_text(drawn_by, drawing_code)
    missing = [name for name in images.to_draw if not (study.images / name).exists()]
    for name in tqdm(missing, desc="charts", mininterval=5):
        write_bytes(study.images / name, chart_png(*images.to_draw[name]))

    write_csv(study.table_only, pd.DataFrame(dataset.table_only.items(), columns=["claim_id", "reason"]))
    write_text(study.claims, dataset.model_dump_json())
    print(f"{len(dataset.claims)} claims, {len(dataset.paired)} of them in every format")


def _remove_drawings(folder: Path) -> None:
    for path in folder.glob(f"{DRAWN_PREFIX}*.png"):
        path.unlink()
