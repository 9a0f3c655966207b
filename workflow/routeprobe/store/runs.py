"""A model run makes one HDF5 file. Its fingerprint holds hashes of all that decides the numbers, and nothing else."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from routeprobe.answers.binary import BINARY
from routeprobe.config.conditions import DEFAULT_SKILL, Condition, Role
from routeprobe.config.models import ModelSettings
from routeprobe.config.settings import GenerationSettings, Settings
from routeprobe.core import layout
from routeprobe.core.digests import file_digest
from routeprobe.core.errors import InputError
from routeprobe.core.files import digest
from routeprobe.data.image_files import DRAWN_PREFIX, is_whole
from routeprobe.data.own_sets import own_sets
from routeprobe.data.prompts.building import Prompt, build_prompts
from routeprobe.data.prompts.templates import Template
from routeprobe.data.records import Claim, Dataset
from routeprobe.data.selection import whole_groups
from routeprobe.data.sets.asking import set_prompts
from routeprobe.store.activations import open_activations
from routeprobe.store.deepstack import back_patching_part
from routeprobe.store.image_states import IMAGE_STATES
from routeprobe.store.keyed import Source
from routeprobe.store.merged_adapters import has_wrong_adapter

Fingerprint = dict[str, str]
# Raise it only when a release changes the values that it stores: users pay for that in GPU hours.
METHOD_VERSION = 1
FOLLOW_UP = "follow_up"
"""A part of its own, so that a file with follow-ups still matches once they are turned off."""
COMPLETE = "complete"
"""A served model's file lacks this part if some of its requests failed, so the next run asks those again."""
_CHOICE, _CHOICE_PROMPTS = "chosen_by", "chosen_by_prompts"
# Content counts where it is known, so a moved dataset or checkpoint costs nothing. Otherwise its name does.
_NAME_AND_CONTENT = {"source": "prompts", "checkpoint": "weights", "adapter_name": "adapter"}
# The first release could show a system message as a printed list.
_MISRENDERED = "[{'type': 'text', 'text': "


class Run(BaseModel):
    """One model under one condition, with or without an intervention, and the file that it makes."""

    settings: Settings
    model: str
    shown: list[tuple[Condition, Template]]
    """The run's own condition, then any other whose prompts it reads."""
    path: str
    weights: Fingerprint
    """The parts for the checkpoint and the adapter, where those are folders."""
    fetched: str
    intervention: str | None = None
    """The class that gives its trials, as `module:name`."""
    is_on_sets: bool = False
    """Whether its intervention takes only whole counterbalanced sets."""
    method: dict[str, Any] = {}
    """The intervention's settings that decide its numbers."""
    chosen_by: "Run | None" = None
    """The run on the study's questions whose wrong answers decide whether these sets are needed."""
    deal: dict[str, float] | None = None
    """The `Deal` of its mismatched evidence, or None to deal by rows, as an intervention chooses its claims too."""
    planned: Fingerprint = {}
    key: str = ""

    @property
    def condition(self) -> Condition:
        """The run's own condition."""
        return self.shown[0][0]

    @property
    def entry(self) -> ModelSettings:
        """The model's entry in the registry."""
        return self.settings.model_registry[self.model]

    @property
    def source(self) -> Source:
        """The run's file as an analysis is given it."""
        return Source(self.path, self.key)

    @property
    def file(self) -> Path:
        """The public path of the run's file."""
        return Path(self.settings.output, self.path)

    @property
    def saved_folder(self) -> Path:
        """The folder of unfinished batches and of every finished file, since Snakemake deletes a job's output."""
        return self.file.parent / ".saved" / self.condition.name

    @property
    def images(self) -> Path:
        """The folder of the study's images."""
        return Path(self.settings.output, layout.IMAGES)

    @property
    def generation(self) -> GenerationSettings | None:
        """How responses are generated, or None if the run generates none."""
        return self.settings.generation if self.condition.generates and not self.intervention else None

    @property
    def follows_up(self) -> bool:
        """Whether it asks again where a response can't be read. The diagnosis takes only what was read."""
        can_ask = self.generation is not None and not self.entry.is_served
        return self.settings.answers.follow_up and can_ask and self.condition.role is not Role.SETS

    @property
    def is_on_question_sets(self) -> bool:
        """Whether it is on drawn sets in a study of questions, where a run that can't be made is left out."""
        return self.settings.asks_questions and self.condition.shape is not None

    @property
    def searches_repairs(self) -> bool:
        """Whether it chooses repairs, in which nothing that is held out may have a say."""
        return self.path.startswith("interventions/repair/")

    @property
    def choice(self) -> Fingerprint:
        """What decides whether its sets are needed. Only the file of sets that were passed over records these parts."""
        if self.chosen_by is None:
            return {}
        own = self.chosen_by.planned
        parts = {_CHOICE: digest([own["method"], self.settings.answers.model_dump()])}
        return parts | ({_CHOICE_PROMPTS: own["prompts"]} if "prompts" in own else {})

    def keeps_image_states(self, dataset: Dataset) -> bool:
        """Whether its file gets the encoder's and the projector's outputs, which only the diagnosis reads."""
        is_on_sets = self.condition.role is Role.SETS or (self.condition.role is Role.FORMAT and dataset.has_own_sets)
        return bool(is_on_sets and self.condition.image and not (self.intervention or self.entry.is_served))

    def claims(self, dataset: Dataset) -> list[Claim]:
        """The claims that the run is on, in the order of its file's rows."""
        if self.is_on_sets:
            format = self.condition.format
            assert format
            sets = dataset.sets[self.condition.sets_name] if self.condition.shape else own_sets(dataset, format)
            return whole_groups(sets, self.settings.interventions.claims, self.settings.dataset.seed)
        if self.condition.shape:
            return dataset.sets[self.condition.sets_name]
        if self.settings.asks_questions:
            return dataset.questions_under(self.condition)
        if self.intervention:
            return whole_groups(dataset.paired_claims, self.settings.interventions.claims, self.settings.dataset.seed)
        return dataset.claims if self.condition.has_unpaired_claims else dataset.paired_claims

    def prompts(self, dataset: Dataset) -> list[list[Prompt]]:
        """The claims' prompts under each condition that is shown."""
        claims, settings = self.claims(dataset), self.settings
        if self.condition.shape:
            return [set_prompts(dataset, claims, *shown, settings) for shown in self.shown]
        return [
            build_prompts(dataset, claims, *shown, settings.dataset, settings.answers, self.deal)
            for shown in self.shown
        ]

    def fingerprint(self, dataset: Dataset | None) -> Fingerprint:
        """The parts of the fingerprint that can be known here. A laptop has no weights, and a first run no data."""
        parts = {"method": digest(self._method()), "source": digest(self._source())} | self.weights
        parts["checkpoint"] = checkpoint_part(self.entry)
        if self.entry.adapter:
            parts["adapter_name"] = digest(_from_home(self.entry.adapter))
        if self.follows_up:
            parts[FOLLOW_UP] = digest(self.settings.answers.for_claims.follow_up_question)
        if self.searches_repairs and self.condition.image:
            parts |= back_patching_part(self.entry.checkpoint, Path(self.settings.output, self.fetched))
        if dataset is not None:
            prompts = [prompt for shown in self.prompts(dataset) for prompt in shown]
            parts["prompts"] = prompts_part(prompts)
            if self.entry.is_served:
                parts[COMPLETE] = "yes"
            if self.settings.diagnosis.add_image_states and self.keeps_image_states(dataset):
                parts[IMAGE_STATES] = "yes"
            names = sorted({p.image for p in prompts if p.image and p.image.startswith(DRAWN_PREFIX)})
            if all(is_whole(self.images / name) for name in names):
                parts["drawings"] = digest([file_digest(self.images / name) for name in names])
        return parts

    def _method(self) -> dict[str, Any]:
        # Stored fingerprints must stay valid, so a later setting enters only where it is not at its default.
        entry, answers = self.entry, self.settings.answers.recorded
        later: dict[str, object] = {"answers": answers != BINARY.recorded and answers, "adapter": bool(entry.adapter)}
        later["served"] = entry.is_served and {"request": entry.request}
        # It changes the prompts, and so also the runs that generate nothing.
        later["template"] = self.settings.generation.model_dump(include={"thinking"}, exclude_none=True)
        return {
            "version": METHOD_VERSION,
            "dtype": entry.dtype,
            "layers": entry.layers,
            "revision": entry.origin,
            "image": entry.image if any(condition.image for condition, _ in self.shown) else None,
            "generation": self.generation and self.generation.recorded,
            "window": None,
            "stride": None,
            **self.method,
            **{name: value for name, value in later.items() if value},
        }

    def _source(self) -> list[Any]:
        dataset, diagnosis = self.settings.dataset, self.settings.diagnosis
        name: list[Any] = [dataset.source, dataset.limit, dataset.seed]
        # A public dataset is the same wherever it lies.
        if dataset.source in ("custom", "chartqa") and dataset.path:
            later = [dataset.separator, dataset.skip_labels, dataset.columns]
            name += [_from_home(dataset.path), dataset.decimal, *filter(None, later)]
            name += [
                [c.image, c.text] for c, _ in self.shown if c.format and c.format.name in self.settings.format_registry
            ]
        if dataset.source == "comparisons":
            name.append(diagnosis.shape[0])
        if self.condition.role is Role.SETS:
            name.append(diagnosis.sets)
        skills = [self.settings.set_skills[0] if dataset.source == "comparisons" else "", self.condition.skill]
        name += [skill for skill in dict.fromkeys(skills) if skill not in ("", DEFAULT_SKILL)]
        is_limited = self.is_on_sets or (self.intervention and not self.condition.shape)
        limit = self.settings.interventions.claims if is_limited else None
        return [name, [template for _, template in self.shown], limit]


def prompts_part(prompts: Sequence[Prompt]) -> str:
    """What a fingerprint holds of the prompts."""
    return digest([prompt.recorded for prompt in prompts])


def checkpoint_part(entry: ModelSettings) -> str:
    """What a fingerprint holds of the checkpoint's name."""
    return digest(_from_home(entry.checkpoint))


def planned_dataset(run: Run) -> tuple[Dataset, Fingerprint]:
    """The prepared dataset, and the run's fingerprint on it."""
    path = Path(run.settings.output, layout.CLAIMS)
    dataset = Dataset.model_validate_json(path.read_bytes())
    parts = run.fingerprint(dataset)
    # The same run of the workflow may have drawn the charts again.
    if not matches(parts, {name: part for name, part in run.planned.items() if name != "drawings"}):
        raise InputError(f"{path} changed after this run was planned. Run again.")
    return dataset, parts


def deciding_parts(parts: Mapping[str, str]) -> Fingerprint:
    """The fingerprint without the names of things whose content it holds."""
    return {name: value for name, value in parts.items() if _NAME_AND_CONTENT.get(name) not in parts}


def matches(recorded: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    """Whether a file with the recorded fingerprint can serve a run that wants the other."""
    # The first release recorded only a sample of large weights. Sets that were run serve whatever chose them.
    optional = ("whole", _CHOICE, _CHOICE_PROMPTS)
    known = {name: part for name, part in deciding_parts(wanted).items() if name not in optional or name in recorded}
    if _CHOICE in recorded:  # The sets were passed over, so none of their charts was shown.
        known = {name: part for name, part in known.items() if name != "drawings"} | {_CHOICE: wanted.get(_CHOICE, "")}
    return known.items() <= recorded.items()


def recorded_fingerprint(path: Path) -> Fingerprint:
    """A file's fingerprint. It is empty, and so matches nothing, where an earlier release measured wrongly."""
    with open_activations(path) as file:
        if has_wrong_adapter(file.attrs) or ("prompt" in file and _MISRENDERED in file["prompt"].asstr()[0][:200]):
            return {}
        return dict(json.loads(file.attrs.get("fingerprint", "{}")))


def _from_home(path: str) -> str:
    """`~/claims.csv` names one thing on the cluster and on the laptop."""
    return f"~/{Path(path).relative_to(Path.home())}" if Path(path).is_relative_to(Path.home()) else path
