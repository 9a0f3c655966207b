import pytest

from routeprobe import parse_answer

S, R = "Supported", "Refuted"


@pytest.mark.parametrize(
    ("response", "label"),
    [
        ("<ans> Supported </ans>", S),
        ("<ANS>**refuted**.</ANS>", R),
        ("<ans>_Supported_", S),
        ("<ans>\n[REFUTED]\n</ans>", R),
        ("<ans> Supported </ans> On reflection: <ans> Refuted </ans>", R),
        ("<ans> Refuted </ans> as in <ans> YOUR ANSWER </ans>", R),
        ("The claim is supported at first sight. <ans>Refuted</ans>", R),
        ("<ans> Not supported </ans>", R),
        ("<ans> unsupported </ans>", R),
        ("<ans>The claim is supported.</ans>", S),
        ("<ans>YOUR ANSWER: Supported</ans>", S),
        ("<ans>Label - Refuted</ans>", R),
        ("<ans> Supported <ans>", S),
        ("<ans> YOUR ANSWER </ans>", None),
        ("<ans> YOUR ANSWER </ans> Refuted", R),
        ("<ans> Supported or Refuted </ans>", None),
        ("<ans> Supported/Refuted </ans>", None),
        ("<ans> Not refuted </ans>", None),
        ("<ans> Partially supported </ans>", None),
        (" Refuted.", R),
        ("Supported, because A is larger.", S),
        ("So the claim is not supported by the table.", R),
        ("The claim isn't supported.", R),
        ("The claim cannot be supported.", R),
        ("**Final answer:** Supported", S),
        ("The label for this claim is 'Refuted'.", R),
        ("Therefore, the claim is **supported**.", S),
        ("The data does not support the claim.", R),
        ("The chart refutes the claim.", R),
        ("The label can be Supported or Refuted.", None),
        ("We must see whether the claim is supported by the chart. First,", None),
        ("Is it so that the claim is supported?", None),
        ("The claim is supported. The claim is refuted.", None),
        ("The claim is neither supported nor refuted.", None),
        ("I don't think the claim is supported.", None),
        ("There is no evidence to support the claim.", None),
        ("Supported languages include Thai.", None),
        ("", None),
        (" 1.", None),
    ],
)
def test_parse_answer(response, label):
    assert parse_answer(response) == label
