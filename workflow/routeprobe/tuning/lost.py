"""The diagnosis on training groups alone, which says whether the encoder is worth a try."""

from itertools import compress

import numpy as np

from routeprobe.config.conditions import DEFAULT_SKILL
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.records import Claim
from routeprobe.data.sets.asking import set_answers
from routeprobe.data.sets.counterbalance import MIN_SETS, in_whole_sets
from routeprobe.data.sets.cutting import table_values
from routeprobe.diagnosis import Origin, SetMeasurements, diagnosis_row
from routeprobe.extract.image_states import ImageStates
from routeprobe.extract.measure import measure_prompts
from routeprobe.model.loading.load import Placement
from routeprobe.model.reader import Reader
from routeprobe.store.image_states import PARTS
from routeprobe.tuning.sets import drawn_sets, prompts_of
from routeprobe.tuning.tuning import Tuning

_SETS = 40


def lost_in(tuning: Tuning, reader: Reader, placement: Placement) -> str | None:
    """Return the part that loses the chart's values, nothing where none is shown to, or None without sets to tell.

    The study's own diagnosis can't serve, as its sets include held-out charts.
    """
    claims, prompts = _sets(tuning, reader)
    if len(claims) < 4 * MIN_SETS:
        return None
    images, kind, controls = ImageStates(), set_answers(tuning.settings), tuning.settings.controls
    images.complete(reader, prompts)
    if images.missing(prompts):
        return None
    generation = tuning.settings.generation
    by_row = {
        row: {name: values[place] for name, values in measured.items()}
        for rows, measured in measure_prompts(reader, prompts, generation, placement)
        for place, row in enumerate(rows)
    }
    rows = [by_row[row] for row in range(len(prompts))]
    last, text, image = (
        np.stack([row[f"hidden/{name}"] for row in rows], 1) for name in ("last", "text_mean", "image_mean")
    )
    said = [kind.parse(reader.encoder.text(one), str(row["response"])) for one, row in zip(prompts, rows, strict=True)]
    sets = SetMeasurements(
        np.array([prompt.label for prompt in prompts]),
        np.array([prompt.group for prompt in prompts]),
        np.array([prompt.image for prompt in prompts]),
        np.array([table_values(claim.table) for claim in claims], float).reshape(len(claims), -1),
        last,
        text,
        image,
        np.array([row["margin"] for row in rows]),
        np.array([kind.score(answer, prompt.label) for answer, prompt in zip(said, prompts, strict=True)]),
        lambda places: {
            part: np.stack([images.by_image[str(prompts[place].image)][part] for place in places]) for part in PARTS
        },
    )
    return str(
        diagnosis_row(sets, Origin(own=len(claims) // 4), controls.folds, controls.bootstrap, controls.seed)["lost_in"]
    )


def _sets(tuning: Tuning, reader: Reader) -> tuple[list[Claim], list[Prompt]]:
    """The training groups that are whole sets with tables of one shape, or else drawn sets."""
    if not tuning.settings.asks_questions:
        shapes = [np.shape(table_values(one.table) or ()) if one.table.rows else () for one in tuning.training]
        usual = max(filter(all, filter(None, shapes)), key=shapes.count, default=None)
        own = [claim for claim, shape in zip(tuning.training, shapes, strict=True) if shape == usual]
        prompts = [tuning.requests.under(claim, tuning.condition).prompt for claim in own]
        groups = [claim.group for claim in own]
        is_whole = in_whole_sets(groups, (c.claim for c in own), (p.image for p in prompts), (c.label for c in own))
        if len(whole := list(dict.fromkeys(compress(groups, is_whole)))[:_SETS]) >= MIN_SETS:
            is_used = [group in whole for group in groups]
            return list(compress(own, is_used)), list(compress(prompts, is_used))
    drawn = drawn_sets(tuning, reader, DEFAULT_SKILL, _SETS)
    return drawn, prompts_of(tuning, drawn)
