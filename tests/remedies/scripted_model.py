"""A served model with one fault for each remedy to mend, and a study that brings each fault out."""

import base64
import io
import re

from helpers import custom
from mock_server import completion
from PIL import Image

CHARTS, SIDE = 16, 10
QUESTIONS = {
    "form": "What is the height of Fir?",
    "misread": "What is the height of Ash?",
    "not combined": "What is the difference between Elm and Oak?",
    "reasoning": "What is the sum of Oak and Elm?",
    "right": "What is the height of Oak?",
}


def values_of(chart):
    return {"Oak": 110 + chart, "Elm": 500 + 3 * chart, "Ash": 200 + 2 * chart, "Fir": 900 + chart}


def answers_of(values):
    oak, elm, ash, fir = values.values()
    return dict(zip(QUESTIONS, (fir, ash, elm - oak, oak + elm, oak), strict=True))


def study(folder, server, charts=CHARTS, rows_of=None, **changes):
    """Each chart's number is the red of its pixels."""
    rows = []
    for chart in range(charts):
        Image.new("RGB", (SIDE, SIDE), (chart, 0, 0)).save(folder / f"{chart}.png")
        table = [[tree, str(value)] for tree, value in values_of(chart).items()]
        shown = {"basic_chart": f"{chart}.png", "table_column_names": ["Tree", "Height"], "table_content_values": table}
        rows += [row | shown for row in (rows_of or _questions)(chart)]
    return {
        "output": str(folder / "out"),
        "dataset": custom(folder / "rows.json", rows),
        "models": ["served"],
        "model_registry": {"served": {"checkpoint": "its-name", "endpoint": server.endpoint}},
        "formats": ["table", "basic_chart"],
        "errors": {"sample": 0},
        "diagnosis": {"enabled": False},
        "remedies": {"enabled": True},
    } | changes


def _questions(chart):
    answers = answers_of(values_of(chart))
    return [
        {"id": f"{fault} {chart}", "question": text, "answer": str(answers[fault])} for fault, text in QUESTIONS.items()
    ]


def image_in(seen):
    return Image.open(io.BytesIO(base64.b64decode(seen.images[0].partition(",")[2]))) if seen.images else None


def reply(seen):
    """A prompt's tokens are its words and its pixels."""
    image, (status, body) = image_in(seen), completion(_said(seen.text, image_in(seen)))
    body["usage"]["prompt_tokens"] = len(seen.text.split()) + (image.width * image.height if image else 0)
    return status, body


def _said(text, image):
    values = {tree: int(value) for tree, value in re.findall(r"(Oak|Elm|Ash|Fir)\W+(\d+)", text)}
    if image:
        values = values_of(image.getpixel((0, 0))[0])
        values["Ash"] *= 1 if image.width > SIDE else 2
    if len(values) < 4:
        return "0"
    if "Write out" in text:
        return "\n".join(f"{tree}: {value}" for tree, value in values.items())
    if cell := re.search(r"value of (\w+)", text):
        return str(values[cell[1]])
    fault, is_strict = next(fault for fault, asked in QUESTIONS.items() if asked in text), "answer only" in text
    if "arithmetic" in text:
        return f"{values['Oak']} + {values['Elm']} = 1" if fault == "reasoning" else "NONE"
    if fault == "reasoning" or (fault == "not combined" and image) or (fault == "right" and is_strict and not image):
        return "1"
    answer = answers_of(values)[fault]
    return f"It is {answer}." if fault == "form" and not is_strict else str(answer)
