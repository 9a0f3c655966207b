"""Watch or replace the decoder's hidden states."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor

from routeprobe.model.reader import Reader


@contextmanager
def on_states(reader: Reader, visit: Callable[[int, Tensor], Tensor | None]) -> Iterator[None]:
    """Call `visit(layer, states)` on the embeddings (layer 0) and on each layer's output, before the final norm.

    What it returns, if anything, takes the states' place.
    """

    def before_first(module: Any, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        replaced = visit(0, args[0])
        return None if replaced is None else (replaced, *args[1:])

    def after(layer: int, module: Any, args: Any, output: Any) -> Any:
        is_tuple = isinstance(output, tuple)
        replaced = visit(layer, output[0] if is_tuple else output)
        return (replaced, *output[1:]) if is_tuple and replaced is not None else replaced

    with ExitStack() as hooks:
        hooks.enter_context(reader.layers[0].register_forward_pre_hook(before_first, prepend=True))
        for number, layer in enumerate(reader.layers, start=1):
            hooks.enter_context(layer.register_forward_hook(partial(after, number), prepend=True))
        yield
