"""Apply a saved repair to a model that the user has loaded."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor

from routeprobe.core.errors import InputError
from routeprobe.repair.chosen import Chosen
from routeprobe.repair.hooks import Repairing, before_layers, tokens_cached
from routeprobe.repair.landmarks import Places
from routeprobe.repair.methods import CEILING, AttentionBoost, BackPatching, Hooked, Readout, Threshold
from routeprobe.repair.weights import has_weights

_MASK_IS_A_TENSOR = ("eager", "sdpa", "routeprobe_sdpa")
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
    usable = {name: repair for name, repair in chosen.repairs.items() if not isinstance(repair, Readout)}
    if method is not None and method not in usable:
        why = " The readout is a ceiling, and not a change to the model." * (method == CEILING)
        raise InputError(f"{path} has no repair {method!r}; it has {', '.join(usable)}.{why}")
    if not has_weights(model, chosen.weight_sample):
        raise InputError(
            f"{path} was made for {chosen.checkpoint}, and this model's weights differ. Load that checkpoint without "
            "quantisation, and with the study's adapter if it had one."
        )
    if id(model) in _under_repair:
        raise InputError("this model is already under a repair, and two together have not been scored")
    repair = usable[method or next(iter(usable))]
    if isinstance(repair, AttentionBoost) and model.get_decoder().config._attn_implementation not in _MASK_IS_A_TENSOR:
        raise InputError("attention_boost needs a model that is loaded with attn_implementation 'sdpa' or 'eager'")
    _under_repair.add(id(model))
    try:
        with _Applied(model, chosen, repair).hooked():
            yield
    finally:
        _under_repair.remove(id(model))


class _Applied:
    def __init__(self, model: Any, chosen: Chosen, repair: Threshold | Hooked) -> None:
        self._model, self._chosen, self._repair = model, chosen, repair
        self._repairing = Repairing(model, chosen.answer.prefix_length)
        self._places: list[Places] = []
        self._tokens_read = 0

    @contextmanager
    def hooked(self) -> Iterator[None]:
        model = self._model
        with ExitStack() as hooks:
            hooks.enter_context(model.register_forward_pre_hook(self._find_places, with_kwargs=True))
            if isinstance(self._repair, Threshold):
                hooks.enter_context(model.register_forward_hook(self._move_logits))
            else:
                hooks.enter_context(self._repairing.hooked())
            if isinstance(self._repair, BackPatching):
                hooks.enter_context(model.get_decoder().register_forward_pre_hook(self._read_plainly, with_kwargs=True))
            yield

    def _find_places(self, module: Any, args: tuple[Any, ...], arguments: dict[str, Any]) -> None:
        ids = args[0] if args else arguments.get("input_ids")
        if ids is None:
            raise InputError("a repair needs `input_ids`, in which it finds its place")
        if getattr(arguments.get("cache", arguments.get("past_key_values")), "is_compileable", False):
            raise InputError("a repair needs the default cache, and not a static one")
        if isinstance(arguments.get("logits_to_keep"), Tensor):
            raise InputError("a repair needs `logits_to_keep` to be a number")
        if not (cached := tokens_cached(arguments)):
            self._places = [self._locate(row) for row in ids.tolist()]
            if not isinstance(self._repair, Threshold):
                self._repairing.rows = [(self._repair, places) for places in self._places]
        elif len(ids) != len(self._places) or cached < max(places.length for places in self._places):
            raise InputError("a repair has to read the whole prompt in one pass, so it can't go on from this cache")
        self._tokens_read = cached + ids.shape[1]

    def _locate(self, ids: list[int]) -> Places:
        landmarks = self._chosen.landmarks
        if (places := landmarks.locate(tuple(ids))) is None:
            raise InputError(
                "the repair can't find the prompt's end. Build the prompt as the study did, with the model's chat "
                "template and add_generation_prompt=True."
            )
        if isinstance(self._repair, AttentionBoost) and not (places.claim and places.evidence):
            if not landmarks.finds_spans:
                raise InputError(
                    "attention_boost can't tell the claim and the evidence apart by their tokens in this study's "
                    "prompts. Put a few words of the template between them, and run the study again."
                )
            raise InputError("attention_boost can't find the claim and the evidence. Use the study's prompt template.")
        return places

    def _read_plainly(self, decoder: Any, args: tuple[Any, ...], arguments: dict[str, Any]) -> None:
        """Back-patching takes its states from a plain pass, which goes first and leaves no cache."""
        repair, repairing = self._repair, self._repairing
        if tokens_cached(arguments) or not isinstance(repair, BackPatching):
            return

        def keep(layer: int, positions: range, states: Tensor) -> None:
            if layer == repair.source:
                repairing.donors = {layer: states}

        rows, repairing.rows = repairing.rows, ()
        with before_layers(self._model, keep):
            decoder.forward(*args, **arguments | {"cache": None, "use_cache": False})
        repairing.rows = rows

    def _move_logits(self, module: Any, args: Any, output: Any) -> None:
        """The margin is a difference of log-probabilities, so the two first tokens' logits move it one for one."""
        assert isinstance(self._repair, Threshold)
        answer, logits = self._chosen.answer, output.logits
        positions = range(self._tokens_read - logits.shape[1], self._tokens_read)
        for row, places in enumerate(self._places):
            if (place := places.length - 1 + answer.prefix_length) in positions:
                logits[row, place - positions.start, answer.supported] -= self._repair.cut / 2
                logits[row, place - positions.start, answer.refuted] += self._repair.cut / 2
