"""What `routeprobe check` can tell of a model's runs from its files alone, with neither torch nor Transformers."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

from routeprobe.answers.kind import AnswerKind
from routeprobe.commands.estimates import Workload
from routeprobe.config.models import ModelSettings
from routeprobe.data.prompts.building import Prompt
from routeprobe.data.records import Dataset
from routeprobe.model.chat import ChatTemplate
from routeprobe.model.loading.plain import PlainCheckpoint, doubting, require
from routeprobe.store.runs import Run

SizeOf = Callable[[str], tuple[int, int]]
"""An image's width and height, by its name."""
_SAMPLES = 4
_LEAST_SIDE, _MOST_OBLONG = 32, 20
_ROOM_FOR_IMAGES, _ROOM_FOR_TEMPLATE = 1.5, 128
"""The margins within which only the model's own processor can tell whether a prompt fits."""


def glance_at_runs(
    checkpoint: PlainCheckpoint, entry: ModelSettings, runs: Sequence[Run], dataset: Dataset | None, size_of: SizeOf
) -> dict[str, Workload]:
    """Return each run's sizes, by its path. Raise a `Doubt` if the model may refuse one of its prompts."""
    size, workloads = (4 if entry.dtype == "float32" else 2) * checkpoint.parameters, {}

    @cache
    def image_tokens(name: str) -> int:
        sides = size_of(name)
        require(max(_LEAST_SIDE, max(sides) / _MOST_OBLONG) <= min(sides), "an image is very small or oblong")
        return checkpoint.image_tokens(*sides)

    for run in runs:
        with doubting("its chat template or processor is unusual"):
            chat, lengths = ChatTemplate(checkpoint, run.settings.generation.thinking), None
            _check_template(checkpoint, chat, run)
            if dataset is not None:
                shown = run.prompts(dataset)
                lengths = _lengths(checkpoint, chat, run, list(chain(*shown)), image_tokens)[: len(shown[0])]
        workloads[run.path] = Workload(checkpoint.width, checkpoint.parameters, size, lengths, is_exact=False)
    return workloads


def tested_note(name: str, model_type: str) -> str:
    """Return what is said of a model whose fast paths need no comparison."""
    return f"{name}: {model_type} is a tested family, whose fast paths equal a plain forward pass."


def _check_template(checkpoint: PlainCheckpoint, chat: ChatTemplate, run: Run) -> None:
    system, kind = run.shown[0][1].system, run.settings.answers
    without = checkpoint.count_added(chat.render(system, "", 0))
    if any(condition.image for condition, _ in run.shown):
        require(checkpoint.count_added(chat.render(system, "", 1)) > without, "its chat template may drop the image")
    if isinstance(kind, AnswerKind):
        first, second = map(checkpoint.ids, kind.margin_texts)
        require(first[: len(second)] != second[: len(first)], "its tokens may not tell the answers apart")


def _lengths(
    checkpoint: PlainCheckpoint, chat: ChatTemplate, run: Run, prompts: list[Prompt], image_tokens: Callable[[str], int]
) -> list[int]:
    """About how many tokens each prompt has. Only a few are counted, and any that may not fit."""
    if not prompts:
        return []

    def counted(prompt: Prompt) -> int:
        text = chat.render(prompt.system, _user_text(prompt), len(prompt.images))
        require(text.count(_user_text(prompt).strip()) == 1, "its chat template changes the prompt")
        return len(checkpoint.ids(text))

    def in_bytes(prompt: Prompt) -> int:
        return len((prompt.system + _user_text(prompt)).encode())

    sample = prompts[:: max(1, len(prompts) // _SAMPLES)]
    per_byte, lengths = sum(map(counted, sample)) / sum(map(in_bytes, sample)), []
    reply = (run.generation.max_new_tokens if run.generation else 0) + _ROOM_FOR_TEMPLATE
    for prompt in prompts:
        text, images = in_bytes(prompt), sum(map(image_tokens, prompt.images))
        room = checkpoint.context - reply - _ROOM_FOR_IMAGES * images - len(prompt.answer + prompt.foil)
        require(text <= room or counted(prompt) <= room, "a prompt is near the end of its context")
        lengths.append(round(per_byte * text) + images)
    for answer, foil in {(prompt.answer, prompt.foil) for prompt in prompts if prompt.answer}:
        require(checkpoint.ids(answer) != checkpoint.ids(foil), "its tokens may not tell an answer from its foil")
    return lengths


def _user_text(prompt: Prompt) -> str:
    return "".join(text for _, text in prompt.parts)
