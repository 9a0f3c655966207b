"""Plain Transformers, one prompt at a time with eager attention. It shares no code with the package."""

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor


class PlainModel:
    def __init__(self, folder, images, answers=("<ans> Supported", "<ans> Refuted"), **image_options):
        self.model = AutoModelForImageTextToText.from_pretrained(folder, attn_implementation="eager", dtype="float32")
        self.processor = AutoProcessor.from_pretrained(folder)
        self.attending = [n for n, layer in enumerate(self.model.get_decoder().layers) if hasattr(layer, "self_attn")]
        self.images, self.answers, self.image_options = images, answers, image_options

    def inputs(self, prompt, reply=""):
        content = [{"type": "text", "text": "".join(text for _, text in prompt.parts)}]
        pictures = {}
        if prompt.image:
            opened = [Image.open(self.images / name).convert("RGB") for name in (prompt.image, *prompt.further_images)]
            content[:0] = [{"type": "image"} for _ in opened]
            pictures = {"images": [opened], **self.image_options}
        messages = [{"role": "system", "content": [{"type": "text", "text": prompt.system}]}] if prompt.system else []
        messages.append({"role": "user", "content": content})
        text = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        inputs = self.processor(text=[text], return_tensors="pt", **pictures)
        more = torch.tensor([self.tokens(reply)], dtype=torch.long)
        shape = inputs["input_ids"].shape
        for name, value in list(inputs.items()):
            if value.shape == shape:
                filler = {"input_ids": more, "attention_mask": torch.ones_like(more)}.get(name, 0 * more)
                inputs[name] = torch.cat([value, filler], dim=1)
        return inputs

    def tokens(self, text):
        return self.processor.tokenizer.encode(text, add_special_tokens=False)

    @torch.no_grad()
    def measure(self, prompt):
        inputs = self.inputs(prompt)
        output = self.model(**inputs, output_hidden_states=True, output_attentions=True)
        states = torch.cat(output.hidden_states).double().numpy()
        image = (inputs["input_ids"][0] == self.model.config.image_token_id).numpy()
        found = {
            "hidden/last": states[:, -1],
            "hidden/mean": states.mean(1),
            "hidden/text_mean": states[:, ~image].mean(1),
            "tokens/total": len(image),
            "tokens/image": image.sum(),
        }
        if image.any():
            rows = np.full((len(states) - 1, len(image)), np.nan)
            rows[self.attending] = [layer[0, :, -1].double().mean(0).numpy() for layer in output.attentions]
            seen = rows[:, image]
            with np.errstate(invalid="ignore"):
                found |= {
                    "hidden/image_mean": states[:, image].mean(1),
                    "attention/image_mass": seen.sum(1),
                    "attention/image_ratio": seen.sum(1) / image.mean(),
                    "attention/image_ratio_no_sink": seen.sum(1) / (1 - rows[:, 0]) / image[1:].mean(),
                    "attention/gini": np.abs(seen[:, :, None] - seen[:, None]).mean((1, 2)) / (2 * seen.mean(1)),
                    "attention/cv": seen.std(1) / seen.mean(1),
                }
        return found

    @torch.no_grad()
    def margin(self, prompt):
        totals = []
        for answer in self.answers:
            inputs, count = self.inputs(prompt, answer), len(self.tokens(answer))
            steps = self.model(**inputs).logits[0, -count - 1 : -1].log_softmax(-1)
            start = self.shared_tokens()
            totals.append(steps.gather(1, inputs["input_ids"][0, -count:, None])[start:].sum().item())
        return totals[0] - totals[1]

    def shared_tokens(self):
        pairs = zip(*map(self.tokens, self.answers), strict=False)
        return [first == second for first, second in pairs].index(False)

    @torch.no_grad()
    def lens(self, prompt):
        """Every layer through the norm and the head. The last is the model's own logits."""
        inputs, shared = self.inputs(prompt, self.answers[0]), self.shared_tokens()
        supported, refuted = map(self.tokens, self.answers)
        place = shared - len(supported) - 1
        output = self.model(**inputs, output_hidden_states=True)
        decoder = self.model.get_decoder()
        norm = decoder.norm if hasattr(decoder, "norm") else decoder.embedding_norm
        logits = [self.model.lm_head(norm(states[0, place])) for states in output.hidden_states[:-1]]
        if cap := getattr(self.model.config.get_text_config(), "final_logit_softcapping", None):
            logits = [cap * torch.tanh(layer / cap) for layer in logits]
        logits = torch.stack([*logits, output.logits[0, place]])
        return (logits[:, supported[shared]] - logits[:, refuted[shared]]).numpy()

    def respond(self, prompt, max_new_tokens, repetition_penalty=1.0):
        inputs = self.inputs(prompt)
        output = self.model.generate(
            **inputs,
            do_sample=False,
            max_new_tokens=max_new_tokens,
            repetition_penalty=repetition_penalty,
            use_cache=True,
        )
        return self.processor.tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    def logits_along(self, prompt, tokens):
        """The raw logits before each token of a given response."""
        inputs = self.inputs(prompt)
        start = inputs["input_ids"].shape[1]
        output = self.model.generate(
            **inputs,
            do_sample=False,
            max_new_tokens=len(tokens),
            prefix_allowed_tokens_fn=lambda _, ids: [tokens[len(ids) - start]],
            output_logits=True,
            return_dict_in_generate=True,
            use_cache=True,
        )
        return torch.cat(output.logits)
