"""Apply a saved repair to a model that the user has loaded."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

from torch import Tensor, nn

from routeprobe.core.errors import InputError
from routeprobe.model.cache import tokens_cached
from routeprobe.model.hooks import Hooks, sources
from routeprobe.repair.chosen import Chosen
from routeprobe.repair.landmarks import Places
from routeprobe.repair.method import Repair, Scene
from routeprobe.repair.weights import has_weights

_under_repair: set[int] = set()


@contextmanager
def repaired(model: Any, path: str | os.PathLike[str], method: str | None = None) -> Iterator[None]:
    """Inside the block, `model(...)` and `model.generate(...)` run under the repair that is saved at `path`.

    `method` picks one of the file's repairs. Without it, the one that did best on the training groups is used.
    A file for another model, or a prompt in which the repair can't find its place, raises `ValueError`.
    """
    chosen = Chosen.read(path)
    if hasattr(model, "get_base_model"):
        model = model.get_base_model()  # A PeftModel runs this one, which holds the adapter's layers.
    usable = {name: repair for name, repair in chosen.repairs.items() if not repair.is_ceiling}
    if method is not None and method not in usable:
        why = f" The {method} is a ceiling, and not a change to the model." if method in chosen.repairs else ""
        raise InputError(f"{path} has no repair {method!r}; it has {', '.join(usable)}.{why}")
    if not has_weights(model, chosen.weight_sample):
        raise InputError(
            f"{path} was made for {chosen.checkpoint}, and this model's weights differ. Load that checkpoint without "
            "quantisation, and with the study's adapter if it had one."
        )
    if id(model) in _under_repair:
        raise InputError("this model is already under a repair, and two together have not been scored")
    with ExitStack() as stack:
        _under_repair.add(id(model))
        stack.callback(_under_repair.remove, id(model))
        hooks = Hooks(model)
        stack.enter_context(hooks.every_token())
        applied = _Applied(hooks, chosen, usable[method or next(iter(usable))], stack.enter_context(ExitStack()))
        stack.enter_context(model.register_forward_pre_hook(applied.find_places, with_kwargs=True))
        stack.enter_context(model.get_decoder().register_forward_pre_hook(applied.start_edits, with_kwargs=True))
        yield


class _Applied:
    """Follows the user's calls. Each new batch of prompts gets its own edits, which stay while it is continued."""

    def __init__(self, hooks: Hooks, chosen: Chosen, repair: Repair, editing: ExitStack) -> None:
        self._hooks, self._chosen, self._repair, self._editing = hooks, chosen, repair, editing
        self._places: list[Places] = []

    def find_places(self, model: nn.Module, args: tuple[Any, ...], arguments: dict[str, Any]) -> None:
        ids = args[0] if args else arguments.get("input_ids")
        if ids is None:
            raise InputError("a repair needs `input_ids`, in which it finds its place")
        if any(getattr(value, "is_compileable", False) for value in arguments.values()):
            raise InputError("a repair needs the default cache, and not a static one")
        if isinstance(arguments.get("logits_to_keep"), Tensor):
            raise InputError("a repair needs `logits_to_keep` to be a number")
        if not (cached := tokens_cached(*arguments.values())):
            self._places = [self._locate(row) for row in ids.tolist()]
        elif len(ids) != len(self._places) or cached < max(places.length for places in self._places):
            raise InputError("a repair has to read the whole prompt in one pass, so it can't go on from this cache")

    def start_edits(self, decoder: nn.Module, args: tuple[Any, ...], arguments: dict[str, Any]) -> None:
        if tokens_cached(*arguments.values()):
            return
        self._editing.close()
        hooks = self._hooks
        scenes = [Scene(places, self._chosen.answer, len(hooks.layers), hooks.recurrent) for places in self._places]
        rows = [self._repair.edits(scene) for scene in scenes]
        with hooks.record(sources(chain(*rows))) as plain:
            if plain:  # It goes first, and leaves no cache.
                decoder.forward(*args, **arguments | {"cache": None, "use_cache": False})
        self._editing.enter_context(hooks.edit(rows, plain))

    def _locate(self, ids: list[int]) -> Places:
        landmarks, name = self._chosen.landmarks, self._repair.method
        if (places := landmarks.locate(tuple(ids))) is None:
            raise InputError(
                "the repair can't find the prompt's end. Build the prompt as the study did, with the model's chat "
                "template and add_generation_prompt=True."
            )
        if self._repair.needs_spans and not (places.claim and places.evidence):
            if not landmarks.finds_spans:
                raise InputError(
                    f"{name} can't tell the claim and the evidence apart by their tokens in this study's prompts. "
                    "Put a few words of the template between them, and run the study again."
                )
            raise InputError(f"{name} can't find the claim and the evidence. Use the study's prompt template.")
        return places
