"""Turn any source into one `Dataset`, with the bytes or the drawing behind each of its images."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from routeprobe.config.conditions import BUILT_IN_FORMATS, CHART_FORMATS, Format
from routeprobe.config.settings import Settings
from routeprobe.core.errors import InputError, counted, quoted, raise_if_any
from routeprobe.data.image_files import ImageFiles
from routeprobe.data.question_dataset import load_questions
from routeprobe.data.records import NO_TABLE, Claim, Dataset
from routeprobe.data.selection import require_few_slices, whole_groups
from routeprobe.data.sets.counterbalance import has_own_sets, in_whole_sets
from routeprobe.data.sets.drawn import add_sets
from routeprobe.data.sources.named import read_source
from routeprobe.data.sources.scitab import BENCHMARK_COUNTS
from routeprobe.data.unseen import leave_out_seen


def load_source(settings: Settings) -> tuple[Dataset, ImageFiles]:
    """Return the dataset that the settings describe, and the means to make its images. Nothing is written."""
    dataset, images = load_questions(settings) if settings.asks_questions else _load_claims(settings)
    if settings.asks_questions:
        leave_out_seen(dataset, settings)
    add_sets(dataset, settings, images)
    return dataset, images


def _load_claims(settings: Settings) -> tuple[Dataset, ImageFiles]:
    formats = [condition.format for condition in settings.format_conditions if condition.format]
    claims, read_image, notes = read_source(settings, formats)
    images = ImageFiles(read_image)
    # A public dataset keeps one set of claims whichever formats are chosen, so that runs can be compared.
    required = formats if settings.dataset.source == "custom" else [*BUILT_IN_FORMATS.values(), *formats]
    table_only = {
        claim.id: reason
        for claim in claims
        if (reason := next(_lacks(claim, required, images, settings.dataset.is_benchmark), None))
    }
    paired = [claim for claim in claims if claim.id not in table_only]
    if settings.dataset.is_benchmark and (len(claims), len(paired)) != BENCHMARK_COUNTS:
        notes.append(
            f"Warning: the archive holds {len(claims)} claims, {len(paired)} of them with charts. The paper's has "
            "{} and {}, so its figures can't be compared with these.".format(*BENCHMARK_COUNTS)
        )
    if settings.dataset.limit is not None:
        claims = paired = whole_groups(paired, settings.dataset.limit, settings.dataset.seed)
    _require_both_labels(paired, table_only, settings.answers.for_claims.labels)
    require_few_slices(paired, settings.slices)

    problems: list[str] = []
    named = [_with_image_names(claim, [] if claim.id in table_only else formats, images, problems) for claim in claims]
    raise_if_any("some images can't be used", problems)
    dataset = Dataset(claims=named, paired={claim.id for claim in paired}, table_only=table_only, notes=notes)
    leave_out_seen(dataset, settings)
    paired = dataset.paired_claims
    evidence = [_evidence(claim, formats) for claim in paired]
    dataset.notes += _split_evidence_notes(paired, evidence)
    groups, wordings, labels = zip(*((claim.group, claim.claim, claim.label) for claim in paired), strict=True)
    dataset.has_own_sets = has_own_sets(in_whole_sets(groups, wordings, evidence, labels))
    return dataset, images


def _lacks(claim: Claim, formats: Sequence[Format], images: ImageFiles, is_benchmark: bool) -> Iterator[str]:
    """Why the claim can't be shown in some of these formats."""
    for format in formats:
        if format.text_column and not claim.columns.get(format.text_column):
            yield f"its {format.text_column} is empty"
        if format.image is None or format.image in claim.images:
            continue
        if format.image_column or (is_benchmark and format.image in CHART_FORMATS):
            yield f"the dataset has no {format.image} for it"
        elif reason := images.why_undrawable(claim.table, format.image):
            yield reason


def _with_image_names(claim: Claim, formats: Sequence[Format], images: ImageFiles, problems: list[str]) -> Claim:
    names = {}
    for image in filter(None, (format.image for format in formats)):
        try:
            own = claim.images.get(image)
            names[image] = images.copied(own) if own else images.drawn(claim.table, image)
        except InputError as error:
            problems.append(str(error))
    return claim.model_copy(update={"images": names})


def _evidence(claim: Claim, formats: Sequence[Format]) -> tuple[Hashable, ...]:
    """What the claim is checked against: its table, and its own images and texts."""
    table = [claim.table] if claim.table != NO_TABLE else [claim.images[f.image] for f in formats if f.image]
    own = [claim.images[f.image_column] for f in formats if f.image_column]
    return (*table, *own, *(claim.columns[f.text_column] for f in formats if f.text_column))


def _split_evidence_notes(claims: Sequence[Claim], evidence: Sequence[Hashable]) -> list[str]:
    groups: dict[Hashable, dict[str, None]] = defaultdict(dict)
    for claim, shown in zip(claims, evidence, strict=True):
        groups[shown][claim.group] = None
    if not (split := [list(names) for names in groups.values() if len(names) > 1]):
        return []
    return [
        f"Warning: the same table or evidence stands in more than one group, in {counted(len(split), 'case')} such as "
        f"{quoted(split[0][0])} and {quoted(split[0][1])}. Folds will split it, so a probe is tested on evidence that "
        "it was trained on. Give those claims one group, or leave out the group column."
    ]


def _require_both_labels(paired: list[Claim], table_only: dict[str, str], labels: tuple[str, str]) -> None:
    false, true = (sum(claim.label == label for claim in paired) for label in labels)
    if min(false, true) < 2:
        reasons = "".join(f"\n  claim {id} lacks a format: {why}" for id, why in list(table_only.items())[:5])
        raise InputError(
            f"a probe needs both classes, with at least two claims in each. Of the claims that have every format, "
            f"{true} are {labels[1]} and {false} are {labels[0]}.{reasons}"
        )
