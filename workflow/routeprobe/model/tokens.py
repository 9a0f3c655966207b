"""Turn a prompt into the model's tokens, and find the claim and the evidence among them."""

import re
import uuid
from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from PIL.Image import Image
from torch import Tensor
from transformers import PreTrainedConfig

from routeprobe.answers.binary import BINARY
from routeprobe.answers.kind import AnswerKind, AnswerSettings
from routeprobe.answers.thinking import closing_ends, is_think_tag
from routeprobe.core.errors import InputError
from routeprobe.data.image_files import DRAWN_PREFIX
from routeprobe.data.images import decode_image, open_header
from routeprobe.data.prompts.building import Prompt
from routeprobe.model.chat import ChatTemplate
from routeprobe.model.forced import ForcedAnswer
from routeprobe.model.loading.processors import remembering_pixels

_WORD_JOINER = "\u2060"
_MARK = uuid.uuid4().hex


class Encoded(NamedTuple):
    """A prompt as the model gets it, with the positions of its parts."""

    prompt: Prompt
    text: str
    inputs: dict[str, Tensor]
    """The processor's output, as a batch of one."""
    claim: range
    evidence: range
    """The image with its delimiters, the evidence's text, or from the one to the other. Empty without evidence."""
    image_size: tuple[int, int] | None = None
    """The first image's width and height in pixels, before the processor."""

    @property
    def length(self) -> int:
        """The number of its tokens."""
        return self.inputs["input_ids"].shape[1]


class PromptEncoder:
    """Turns prompts into one model's tokens, by its chat template and its processor."""

    def __init__(
        self,
        processor: Any,
        image_token_id: int,
        image_options: dict[str, Any],
        images: Path,
        kind: AnswerSettings = BINARY,
        thinking: bool | None = None,
    ) -> None:
        self._processor, self.tokenizer = remembering_pixels(processor), processor.tokenizer
        self.image_token_id = image_token_id
        self._image_options, self._images = image_options, images
        self._scale = 1.0
        added = self.tokenizer.added_tokens_decoder
        self._special_ids = {
            id for id, token in added.items() if token.special or re.fullmatch(r"[<\[].+[>\]]", token.content)
        }
        names = {added[id].content for id in self._special_ids}
        names |= {
            value for name, value in vars(processor).items() if name.endswith("_token") and isinstance(value, str)
        }
        self._special = re.compile("|".join(re.escape(name) for name in sorted(names) if len(name) > 1))
        self._unspoken = {id for id, token in added.items() if token.special and not is_think_tag(token.content)}
        self._chat, self._kind = ChatTemplate(processor, thinking), kind
        self._around = self._chat.around_answer()
        self.answer_prefix = self._around.lead if kind.prefix is None else kind.prefix
        self._ends = self._end_tokens()
        self.end_tokens, self.end_of_turn = set(self._ends), self._ends[:1]
        if isinstance(kind, AnswerKind):
            self.forced_answer = self._forced_labels(kind)
            """That of every claim. Each question has its own, which `forced` gives."""
        self._forced_by_texts: dict[tuple[str, str], ForcedAnswer] = {}
        self._added_by_sizes: dict[tuple[tuple[int, int], ...], int] = {}
        self._added_by_images: dict[tuple[str, ...], int] = {(): 0}
        self._plain_lengths: dict[tuple[object, ...], int] = {}
        # Prompts come in the order of their images.
        self._decoded = lru_cache(maxsize=2)(
            lambda name: decode_image((images / name).read_bytes(), str(images / name))
        )

    def encode(self, prompt: Prompt) -> Encoded:
        """Return the prompt's tokens and pixels."""
        text, characters = self._render(prompt)
        images = list(map(self._open, prompt.images))
        inputs = self._process(prompt, text, images)
        ids, plain = inputs["input_ids"][0].tolist(), self._tokenize(text)
        spans = {kind: _token_span(span, plain, ids) for kind, span in characters.items()}
        shown = [*([self._image_span(ids)] if prompt.image else []), *([spans["table"]] if "table" in spans else [])]
        evidence = range(shown[0].start, shown[-1].stop) if shown else range(0)
        return Encoded(prompt, text, inputs, spans["claim"], evidence, images[0].size if images else None)

    def forced(self, prompt: Prompt) -> ForcedAnswer:
        """Return the tokens of the two answers between which the prompt's margin is taken."""
        if not prompt.answer:
            return self.forced_answer
        if (texts := (prompt.answer, prompt.foil)) not in self._forced_by_texts:
            first, second = map(self._as_written, texts)
            if not all(ForcedAnswer.of(first, second).endings):
                # Only its end tells 1 from 12. Both get it, so that neither pays for it alone.
                first, second = first + self._ends[:1], second + self._ends[:1]
            if not all((forced := ForcedAnswer.of(first, second)).endings):
                raise InputError(
                    f"the model's tokens can't tell question {prompt.claim_id}'s answer, {prompt.answer!r}, "
                    f"from its foil, {prompt.foil!r}"
                )
            self._forced_by_texts[texts] = forced
        return self._forced_by_texts[texts]

    def decode(self, tokens: Sequence[int]) -> str:
        """Return the text without special tokens, but for the tags that tell a draft from the answer."""
        return self.tokenizer.decode([token for token in tokens if token not in self._unspoken])

    def image_option(self, name: str) -> Any:
        """Return the user's setting for images, or else the processor's own, or None."""
        return self._image_options.get(name, getattr(self._processor.image_processor, name, None))

    def processor_option(self, name: str) -> Any:
        """Return a setting of the processor itself."""
        return getattr(self._processor, name)

    def enlarged(self, scale: float, image_options: dict[str, Any]) -> Self:
        """Return an encoder that stretches each image by `scale`, and gives the processor these further options."""
        other = copy(self)
        other._scale, other._image_options = scale, self._image_options | image_options
        other._added_by_sizes, other._added_by_images = {}, {(): 0}
        return other

    @property
    def gap_after_thinking(self) -> str:
        """What the chat template puts between a think block and the answer."""
        return _past_thinking(self._around.lead) if closing_ends(self._around.lead) else ""

    def after_reasoning(self, ends_in_blank: bool) -> Self:
        """Return an encoder whose forced answers follow a closed think block, and repeat none of its end."""
        other, prefix = copy(self), _past_thinking(self.answer_prefix)
        other.answer_prefix, other._forced_by_texts = prefix.lstrip() if ends_in_blank else prefix, {}
        if isinstance(self._kind, AnswerKind):
            other.forced_answer = self._forced_labels(self._kind.model_copy(update={"prefix": other.answer_prefix}))
        return other

    def require_template(self, system: str, has_image: bool) -> None:
        """Refuse a chat template that can't show such a prompt."""
        self._chat.render(system, "", has_image)

    def text(self, prompt: Prompt) -> str:
        """Return the prompt in the chat template."""
        return self._render(prompt)[0]

    def lengths(self, prompts: Sequence[Prompt]) -> list[int]:
        """Return the prompts' token counts, with the processor run once for each size of image."""
        by_sizes, by_images = self._added_by_sizes, self._added_by_images
        lengths = []
        for prompt in prompts:
            if (shown := (prompt.system, prompt.parts, len(prompt.images))) not in self._plain_lengths:
                self._plain_lengths[shown] = len(self._tokenize(self.text(prompt))["input_ids"])
            plain = self._plain_lengths[shown]
            if prompt.images not in by_images:
                if (sizes := tuple(map(self._size, prompt.images))) not in by_sizes:
                    inputs = self._process(prompt, self.text(prompt), list(map(self._open, prompt.images)))
                    by_sizes[sizes] = inputs["input_ids"].shape[1] - plain
                by_images[prompt.images] = by_sizes[sizes]
            lengths.append(plain + by_images[prompt.images])
        return lengths

    def _size(self, name: str) -> tuple[int, int]:
        """Before any enlarging. Only a user's image can be stored on its side, which its header need not say."""
        path = self._images / name
        return (
            open_header(path.read_bytes(), str(path)) if name.startswith(DRAWN_PREFIX) else self._decoded(name)
        ).size

    def _open(self, name: str) -> Image:
        image = self._decoded(name)
        size = round(self._scale * image.width), round(self._scale * image.height)
        return image if size == image.size else image.resize(size)

    def _render(self, prompt: Prompt) -> tuple[str, dict[str, range]]:
        """The chat text, and the characters that its claim and table take up."""
        marked = [kind for kind, _ in prompt.parts if kind in ("claim", "table")]
        user = "".join(self._shown(kind, text, _MARK if kind in marked else "") for kind, text in prompt.parts)
        pieces = self._chat.render(prompt.system, user, len(prompt.images)).split(_MARK)
        text = "".join(pieces)
        if len(pieces) != 2 * len(marked) + 1 or prompt.system not in text:
            raise InputError(f"the model's chat template drops or repeats part of claim {prompt.claim_id}'s prompt")
        ends = [len("".join(pieces[: count + 1])) for count in range(len(pieces))]
        return text, {kind: range(ends[2 * place], ends[2 * place + 1]) for place, kind in enumerate(marked)}

    def _shown(self, kind: str, text: str, mark: str) -> str:
        if kind == "template":
            return text
        # An invisible character inside `<image>` keeps the processor and the tokenizer from acting on it.
        return mark + self._special.sub(lambda match: match[0][0] + _WORD_JOINER + match[0][1:], text) + mark

    def _adds_start_token(self, text: str) -> bool:
        return not (self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token))

    def _tokenize(self, text: str) -> Any:
        return self.tokenizer(
            text, add_special_tokens=self._adds_start_token(text), return_offsets_mapping=True, verbose=False
        )

    def _process(self, prompt: Prompt, text: str, images: list[Image]) -> dict[str, Tensor]:
        pictures = {"images": [images], "images_kwargs": dict(self._image_options)} if images else {}
        try:
            inputs = self._processor(
                text=[text], add_special_tokens=self._adds_start_token(text), return_tensors="pt", **pictures
            )
        except Exception as error:  # Processors raise many kinds for a bad size or shape.
            what = " and ".join(f"{image.width} x {image.height} image" for image in images) or "text"
            options = f" with the options {self._image_options}" if images and self._image_options else ""
            raise InputError(
                f"the model's processor refused the {what} of claim {prompt.claim_id}{options}: {error}"
            ) from None
        return {name: value for name, value in inputs.items() if isinstance(value, Tensor)}

    def _image_span(self, ids: list[int]) -> range:
        if self.image_token_id not in ids:
            raise InputError("the model's chat template drops the image")
        stop = len(ids) - ids[::-1].index(self.image_token_id)
        # Closing delimiters have seen the image, and could pass it on.
        while stop < len(ids) and ids[stop] in self._special_ids:
            stop += 1
        return range(ids.index(self.image_token_id), stop)

    def _end_tokens(self) -> list[int]:
        """The template's end of turn and the tokenizer's end token, which generation_config.json may leave out."""
        closing = [id for id in self.ids(self._around.closing.strip())[:1] if id in self._special_ids]
        return [id for id in (*closing, self.tokenizer.eos_token_id) if id is not None]

    def ids(self, text: str) -> list[int]:
        """Return a text's tokens, with none added."""
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def _as_written(self, answer: str) -> list[int]:
        """An answer's tokens as they follow a prompt. Some tokenizers put a space before a text that stands alone."""
        text, before = self.answer_prefix + self._shown("answer", answer, ""), self.ids(self._around.prompt)
        whole = self.ids(self._around.prompt + text)
        return whole[len(before) :] if whole[: len(before)] == before else self.ids(text)

    def _forced_labels(self, kind: AnswerKind) -> ForcedAnswer:
        forced = ForcedAnswer.of(*map(self.ids, kind.margin_texts))
        if not all(forced.endings):
            words = [text.removeprefix(kind.prefix) for text in kind.margin_texts]
            raise InputError(
                f"answers: one of {words[0]!r} and {words[1]!r} starts the other, so no token tells them apart"
            )
        return forced


def _past_thinking(text: str) -> str:
    return text[max(closing_ends(text), default=0) :]


def _token_span(characters: range, plain: Any, ids: list[int]) -> range:
    """Where some characters lie in `ids`, which is `plain` with the image's placeholder expanded before them."""
    offsets = plain["offset_mapping"]
    inside = [
        place for place, (start, stop) in enumerate(offsets) if start < characters.stop and stop > characters.start
    ]
    start, stop, shift = inside[0], inside[-1] + 1, len(ids) - len(offsets)
    for moved in (shift, 0):
        if ids[start + moved + 1 : stop + moved] == plain["input_ids"][start + 1 : stop]:
            return range(start + moved, stop + moved)
    raise InputError("this model can't be measured: its processor rewrites the prompt's text")


def require_within_vocabulary(name: str, encoder: PromptEncoder, encoded: Encoded, config: PreTrainedConfig) -> None:
    """Refuse a tokenizer with more tokens than the weights. Image tokens are never looked up, and don't count."""
    size, ids = config.get_text_config().vocab_size, encoded.inputs["input_ids"][0].tolist()
    highest = max(encoder.tokenizer.vocab_size - 1, *(id for id in ids if id != encoder.image_token_id))
    if highest >= size:
        raise InputError(
            f"{name}: the tokenizer's vocabulary differs from the weights. It has the token {highest:,}, and they "
            f"have {size:,} rows. Use the tokenizer that the model was trained with."
        )


def require_within_context(
    name: str, prompts: Sequence[Prompt], lengths: Sequence[int], config: PreTrainedConfig, reply: int
) -> None:
    """Refuse prompts that leave no room for `reply` more tokens in the model's context."""
    context = getattr(config.get_text_config(), "max_position_embeddings", None)
    too_long = [
        (length, p.claim_id) for p, length in zip(prompts, lengths, strict=True) if context and length + reply > context
    ]
    if too_long:
        length, claim = max(too_long)
        raise InputError(
            f"{name}: {len(too_long)} prompt(s) pass the model's context of {context:,} tokens. The longest, for claim "
            f"{claim}, has {length:,} tokens and needs {reply:,} more for the answer. Shorten the evidence, or "
            f"lower generation.max_new_tokens or the size in model_registry.{name}.image."
        )
