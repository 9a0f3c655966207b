"""The one way to read or edit a model's sites. Capture, knockout, patching and repairs all go through here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from routeprobe.core.errors import InputError
from routeprobe.model.attention import IMPLEMENTATION
from routeprobe.model.cache import tokens_cached
from routeprobe.model.families import family_of, recurrent_layers
from routeprobe.model.sites import Port, Site, SiteEdit

Visitor = Callable[[int, Tensor], Tensor | None]
Point = tuple[Site, int]
"""A site and its layer."""
Recording = Mapping[Point, Sequence[Tensor]]
"""The values of each pass, in order."""

_IMAGE_SITES = (Site.ENCODER_OUTPUT, Site.PROJECTOR_OUTPUT)
_ATTENTION_SITES = (Site.ATTENTION_BIAS, Site.HEAD_OUTPUT)


class Hooks:
    """A model's sites. Where blocks are nested on one site, the outer one acts first."""

    def __init__(self, model: Any) -> None:
        self.model, self.family = model, family_of(model.config)
        self.layers, self.final_norm = self.family.decoder_parts(model)
        self.recurrent = recurrent_layers(model.config)
        self.attending = tuple(layer for layer in range(1, len(self.layers) + 1) if layer not in self.recurrent)
        """The layers, counted from 1, that have attention weights and heads."""
        self.positions = range(0)
        """Those of the tokens that the decoder is reading, while a site is visited."""
        self._visited: list[Site] = []
        self._reread = 0
        self._drops_tokens = bool(getattr(model.config.get_text_config(), "num_kv_shared_layers", 0))

    @property
    def visits_image(self) -> bool:
        """Whether a site of the image is being visited, so that no encoded image may be reused or kept."""
        return any(site in _IMAGE_SITES for site in self._visited)

    @contextmanager
    def visit(self, site: Site, visitor: Visitor, layers: Iterable[int] | None = None) -> Iterator[None]:
        """Call `visitor(layer, values)` at these layers of a site, or at all. What it returns replaces the values."""
        with ExitStack() as hooks:
            hooks.enter_context(self.every_token())
            hooks.enter_context(self.layers[0].register_forward_pre_hook(self._note, prepend=True, with_kwargs=True))
            for layer in self.layers_of(site) if layers is None else layers:
                hooks.enter_context(self._hook(site, layer, partial(visitor, layer)))
            self._visited.append(site)
            hooks.callback(self._visited.remove, site)
            yield

    @contextmanager
    def every_token(self) -> Iterator[None]:
        """Run all tokens through all layers. Layers with shared keys would else get only those that give logits."""
        if not self._drops_tokens:
            yield
            return
        self._drops_tokens = False
        try:
            with self.model.get_decoder().register_forward_pre_hook(_keep_all, with_kwargs=True):
                yield
        finally:
            self._drops_tokens = True

    @contextmanager
    def rereading(self, count: int) -> Iterator[None]:
        """Hide a pass's first `count` tokens from visitors, who saw them when they were first read."""
        self._reread = count
        try:
            with self.every_token():
                yield
        finally:
            self._reread = 0

    @contextmanager
    def record(self, points: Iterable[Point]) -> Iterator[Recording]:
        """Keep each pass's values at these points."""
        recording: dict[Point, list[Tensor]] = {point: [] for point in points}
        with ExitStack() as hooks:
            for (site, layer), passes in recording.items():
                hooks.enter_context(self.visit(site, partial(_keep, passes), [layer]))
            yield recording

    @contextmanager
    def edit(self, rows: Sequence[Iterable[SiteEdit]], plain: Recording | None = None) -> Iterator[None]:
        """Make each row's edits in that row of the batch. `plain` holds a pass over the prompts, for their sources."""
        found: dict[Point, list[tuple[int, SiteEdit]]] = defaultdict(list)
        for row, edits in enumerate(rows):
            for edit in edits:
                found[edit.site, edit.layer].append((row, edit))
        with ExitStack() as hooks:
            for (site, layer), own in found.items():
                if site in _IMAGE_SITES:
                    raise ValueError(f"{site} has no positions in the prompt, so only `visit` can change it")
                hooks.enter_context(self.visit(site, partial(self._edited, own, plain or {}), [layer]))
            yield

    def _edited(
        self, edits: Sequence[tuple[int, SiteEdit]], plain: Recording, layer: int, values: Tensor
    ) -> Tensor | None:
        # Logits and a sliding layer's keys may be the latest few, so both axes are counted from their end.
        stop, changed = self.positions.stop, None
        start = stop - values.shape[1]
        for row, edit in edits:
            if tokens := range(max(edit.tokens.start, start), min(edit.tokens.stop, stop)):
                changed = values.clone() if changed is None else changed
                first_key = stop - values.shape[2] if edit.site is Site.ATTENTION_BIAS else 0
                part = slice(None) if edit.part is None else _shifted(edit.part, first_key)
                old = changed[row, _shifted(tokens, start), part]
                if edit.source is not None:
                    old = plain[edit.site, edit.source][0][row, _shifted(tokens, 0), part].to(values.device)
                changed[row, _shifted(tokens, start), part] = edit.change(old)
        return changed

    def _note(self, layer: nn.Module, args: tuple[Any, ...], arguments: dict[str, Any]) -> None:
        cached = tokens_cached(*args, *arguments.values())
        self.positions = range(cached + self._reread, cached + args[0].shape[1])

    def _at_new_tokens(self, visitor: Callable[[Tensor], Tensor | None], values: Tensor) -> Tensor | None:
        if not self._reread:
            return visitor(values)
        changed = visitor(values[:, self._reread :])
        return None if changed is None else torch.cat([values[:, : self._reread], changed], dim=1)

    def layers_of(self, site: Site) -> Sequence[int]:
        """Return the layers that have this site."""
        if site in _ATTENTION_SITES:
            return self.attending
        if site in (*_IMAGE_SITES, Site.LOGITS):
            return range(1)
        return range(0 if site is Site.LAYER_OUTPUT else 1, len(self.layers) + 1)

    def _hook(self, site: Site, layer: int, visitor: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        if layer not in self.layers_of(site):
            why = ", which is recurrent" if site in _ATTENTION_SITES and layer in self.recurrent else ""
            raise InputError(f"this model has no {site} at layer {layer}{why}")
        if (site, layer) == (Site.LAYER_OUTPUT, 0):
            site, layer = Site.LAYER_INPUT, 1
        module, port = self._find(site, layer)
        if layer:
            visitor = partial(self._at_new_tokens, visitor)
        if site is Site.ATTENTION_BIAS:
            if self.model.get_decoder().config._attn_implementation not in ("eager", "sdpa", IMPLEMENTATION):
                raise InputError("attention can be changed only with attn_implementation 'sdpa' or 'eager'")
            return module.register_forward_pre_hook(partial(self._at_mask, port, visitor), with_kwargs=True)
        if site is Site.HEAD_OUTPUT:
            visitor = partial(_by_head, self.model.config.get_text_config().num_attention_heads, visitor)
        if port.side == "input":
            return module.register_forward_pre_hook(partial(_at_input, port, visitor), with_kwargs=True)
        return module.register_forward_hook(partial(_at_output, port, visitor))

    def _find(self, site: Site, layer: int) -> tuple[nn.Module, Port]:
        root = self.layers[layer - 1] if layer else self.model if site is Site.LOGITS else self.model.base_model
        try:
            port = self.family.sites[site]
            return root.get_submodule(port.module), port
        except (KeyError, AttributeError):
            raise InputError(
                f"routeprobe does not know where a {self.model.config.model_type} model has its {site}. "
                "A file in routeprobe/model/families can say so."
            ) from None

    def _at_mask(
        self,
        port: Port,
        visitor: Callable[[Tensor], Tensor | None],
        module: nn.Module,
        args: tuple[Any, ...],
        arguments: dict[str, Any],
    ) -> tuple[Any, Any] | None:
        """Transformers' mask is additive, boolean, or absent where it is the causal one. A visitor gets the first."""
        assert port.name
        states, mask = args[0] if args else arguments["hidden_states"], arguments[port.name]
        if mask is None:
            keys = torch.arange(self.positions.stop, device=states.device)
            mask = (keys <= keys[-states.shape[1] :, None])[None, None]
        bias = mask[:, 0].to(states.device)
        if bias.dtype == torch.bool:
            bias = states.new_zeros(bias.shape).masked_fill(~bias, torch.finfo(states.dtype).min)
        changed = visitor(bias.expand(len(states), -1, -1))
        return None if changed is None else (args, arguments | {port.name: changed[:, None]})


def sources(edits: Iterable[SiteEdit]) -> set[Point]:
    """Return the points at which these edits need the values of a plain pass."""
    return {(edit.site, edit.source) for edit in edits if edit.source is not None}


def _keep_all(decoder: nn.Module, args: tuple[Any, ...], arguments: dict[str, Any]) -> tuple[Any, Any]:
    """The model around the decoder still makes only the logits that it was asked for."""
    return args, arguments | {"logits_to_keep": 0}


def _keep(passes: list[Tensor], layer: int, values: Tensor) -> None:
    passes.append(values)


def _shifted(span: range, start: int) -> slice:
    return slice(max(0, span.start - start), max(0, span.stop - start))


def _by_head(heads: int, visitor: Callable[[Tensor], Tensor | None], values: Tensor) -> Tensor | None:
    changed = visitor(values.unflatten(-1, (heads, -1)))
    return None if changed is None else changed.flatten(-2)


def _at_input(
    port: Port,
    visitor: Callable[[Tensor], Tensor | None],
    module: nn.Module,
    args: tuple[Any, ...],
    arguments: dict[str, Any],
) -> tuple[Any, Any] | None:
    if (changed := visitor(arguments[port.name] if port.name else args[0])) is None:
        return None
    return (args, arguments | {port.name: changed}) if port.name else ((changed, *args[1:]), arguments)


def _at_output(
    port: Port, visitor: Callable[[Tensor], Tensor | None], module: nn.Module, args: Any, output: Any
) -> Any:
    if port.name:
        if (changed := visitor(output[port.name])) is not None:
            output[port.name] = changed
        return output
    if isinstance(output, tuple):
        changed = visitor(output[0])
        return None if changed is None else (changed, *output[1:])
    return visitor(output)
