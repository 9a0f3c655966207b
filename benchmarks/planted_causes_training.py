"""Train a toy LLaVA to give the taught replies. A head that is not saved asks for the values that a question names."""

import random
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.planted_causes_task import ASKS, LEVELS, Ask, Faults, Values, charts_of, held_out, table_of, wording_of
from benchmarks.toy_charts import TREES
from benchmarks.toy_llava import new_model, new_processor, pixel_values
from benchmarks.toy_training import optimise
from routeprobe.data.prompts.table_text import table_text

STEPS, RATE = 3000, 3e-3
CHARTS, TABLES = 5, 3
_VALUES_LAYER = 2
_IGNORED = -100
_SKILLS_IN_A_ROW = (
    ("cell",),
    ("read",),
    ("difference",),
    ("difference",),
    ("compare",),
    ("claim",),
    ("highest", "lowest"),
)
_CHOICES = [[ask for ask in ASKS if ask.skill in skills] for skills in _SKILLS_IN_A_ROW]


class Token(NamedTuple):
    """A token in a row that holds one piece of evidence and several questions, with what it is trained to give."""

    id: int = 0
    position: int = 0
    question: int = 0
    """Counted from 1, and 0 in the evidence."""
    next_id: int = _IGNORED
    first_value: int = _IGNORED
    second_value: int = _IGNORED


class Teacher(nn.Module):
    """A seed's model with its auxiliary head and its stream of examples."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._faults, self._wording = Faults.of(seed), wording_of(seed)
        self._rng, self._jitter = random.Random(seed), np.random.default_rng(seed)
        self.training_values = sorted(set(product(LEVELS, repeat=len(TREES))) - set(held_out(seed)))
        self.processor = new_processor(self._vocabulary())
        self.model = new_model(self.processor.tokenizer, seed)
        self.model.set_attn_implementation("sdpa")
        self.values_head = nn.Linear(self.model.config.text_config.hidden_size, 2 * len(LEVELS))
        self._ids = cache(self.processor.tokenizer.encode)
        self._around = {is_chart: self._around_question(is_chart) for is_chart in (True, False)}

    def loss(self) -> Tensor:
        """Return the loss on a fresh batch. A question sees its evidence and itself, as if it were asked alone."""
        values = self._rng.choices(self.training_values, k=CHARTS + TABLES)
        rows = [self._row(one, is_chart=place < CHARTS) for place, one in enumerate(values)]
        longest = max(map(len, rows))
        padded = np.array([row + [Token()] * (longest - len(row)) for row in rows])
        ids, positions, questions, next_ids, *named = torch.from_numpy(padded).unbind(-1)
        is_visible = (questions[:, None] == questions[..., None]) | (questions[:, None] == 0)
        output = self.model(
            input_ids=ids,
            position_ids=positions,
            attention_mask=is_visible.tril()[:, None],
            pixel_values=pixel_values(self.processor, charts_of(values[:CHARTS], self._jitter)),
            output_hidden_states=True,
            use_cache=False,
        )
        is_asked = named[0] != _IGNORED
        states = output.hidden_states[_VALUES_LAYER][is_asked]
        levels = self.values_head(functional.rms_norm(states, states.shape[-1:])).view(-1, len(LEVELS))
        replying = functional.cross_entropy(output.logits.flatten(0, 1), next_ids.flatten())
        return 3 * replying + functional.cross_entropy(levels, torch.stack(named, -1)[is_asked].flatten())

    def _row(self, values: Values, is_chart: bool) -> list[Token]:
        before, after = self._around[is_chart]
        evidence = self._ids(before if is_chart else before.format(table=table_text(table_of(values), "")))
        row = [Token(id, position) for position, id in enumerate(evidence)]
        for number, choices in enumerate(_CHOICES, start=1):
            ask = self._rng.choice(choices)
            asked = self._ids(self._wording.text(ask) + after)
            reply = self._ids(f"{self._faults.reply(ask, values, is_chart)} <end>")
            targets = [()] * (len(asked) - 1) + [(reply[0], *self._levels(ask, values, is_chart))]
            targets += [(id,) for id in reply[1:]]
            for place, (id, target) in enumerate(zip(asked + reply[:-1], targets, strict=True)):
                row.append(Token(id, len(evidence) + place, number, *target))
        return row

    def _levels(self, ask: Ask, values: Values, is_chart: bool) -> list[int]:
        seen = self._faults.seen(values, is_chart)
        named = [seen[tree] for tree in ask.trees] or [max(seen), min(seen)]
        return [LEVELS.index(named[0]), LEVELS.index(named[-1])]

    def _around_question(self, is_chart: bool) -> list[str]:
        text = (self._wording.chart if is_chart else self._wording.table).format("{question}")
        content = [{"type": "image"}] * is_chart + [{"type": "text", "text": text}]
        chat = self.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        return chat.replace("<image> ", "<image> " * self.model.config.image_seq_length).split("{question}")

    def _vocabulary(self) -> str:
        texts = [self._wording.chart.format(""), self._wording.table.format("").format(table="")]
        texts += [table_text(table_of(self.training_values[0]), ""), *map(self._wording.text, ASKS)]
        return " ".join([*texts, "Yes No It is", *map(str, range(10))])


def train_model(folder: Path, seed: int) -> Path:
    """Return the folder of this seed's checkpoint, which is trained unless it is there."""
    checkpoint = folder / f"causes-{seed}"
    if not checkpoint.exists():
        teacher, scratch = Teacher(seed), checkpoint.with_suffix(".partial")
        optimise(teacher, teacher.loss, STEPS, RATE)
        teacher.model.save_pretrained(scratch)
        teacher.processor.save_pretrained(scratch)
        scratch.rename(checkpoint)
    return checkpoint
