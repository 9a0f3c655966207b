"""`routeprobe check` refuses, in plain words, what would kill a job."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import tiny_models
import transformers as tf
from helpers import custom, inline_claims, planned, snakemake, write_json
from PIL import Image

from routeprobe.commands.estimates import Workload, estimates


def own_model(folder, **settings):
    entry = {"checkpoint": str(folder), "layers": 4}
    return write_json(Path("mine.yaml"), {"models": ["mine"], "model_registry": {"mine": entry}, **settings})


def test_check_says_what_will_run_and_what_it_costs(command, tiny):
    command("init")
    settings = own_model(tiny("qwen3_vl"), formats=["table", "line_chart"], diagnosis={"sets": 2})
    printed = command("check", "--configfile", settings)
    assert re.search(r"line_chart +8 +4 +4 +4\n", printed)
    assert "7 extraction(s) and 0 intervention(s), in 1 job(s) that load a model" in printed
    assert re.search("GPU time: about 1 GPU-minute.*calculated, not measured, from the prompts' real lengths", printed)
    # Seven files of 8 claims x 5 layers x 32 values x 4 bytes, with 24 poolings among them.
    assert f"Disk space: about {8 * 5 * 32 * 4 * 24 / 1e6:.1f} MB" in printed
    assert not Path("results").exists()


def test_check_says_how_many_jobs_a_long_extraction_needs(tmp_path):
    def advice(jobs):
        config = {"output": str(tmp_path), "models": ["qwen2.5-vl-7b"], "extraction": {"jobs_per_model": jobs}}
        plan = planned(config | {"formats": ["table"], "generation": {"max_new_tokens": 1}})
        # At 150 TFLOPS, each run of 7.5e9 weights on 3.6e7 tokens takes an hour.
        loads = {one.run.path: Workload(3584, 7_500_000_000, 15 * 10**9, [3600] * 10_000) for one in plan.runs.missing}
        return len(loads), [line for line in estimates(plan, loads) if "jobs_per_model" in line]

    hours, (line,) = advice(1)
    assert 3 < hours < 6
    assert line.startswith(f"Extracting from qwen2.5-vl-7b takes about {hours}.0 hours")
    assert line.endswith("first gets 3. Set extraction.jobs_per_model to 2 or more.")
    assert advice(2)[1] == []


def test_an_ordinary_model_is_checked_without_torch_and_the_rest_is_named(tiny, tmp_path):
    entry = {"checkpoint": str(tiny("qwen2_5_vl")), "gpus": 0}
    settings = {"models": ["mine"], "model_registry": {"mine": entry}, "dataset": {"source": "synthetic", "limit": 4}}
    write_json(tmp_path / "config.yaml", settings)
    program = "import sys, routeprobe.cli; routeprobe.cli.main(); print({'torch', 'transformers'} & set(sys.modules))"
    printed = subprocess.check_output([sys.executable, "-c", program, "check"], cwd=tmp_path, text=True)
    assert "Not checked without --pilot: that Transformers accepts the files of mine" in printed
    assert printed.endswith("set()\n")


def test_check_lists_the_problems_of_data_and_model_together(command, tiny):
    command("init")
    folder = shutil.copytree(tiny("llava"), "model")
    Path(folder, "model.safetensors").unlink()
    Path("example/tables/harvest.csv").unlink()
    with pytest.raises(SystemExit, match="(?s)row 2, column table: .*harvest.csv.*model holds no weights"):
        command("check", "--configfile", own_model(folder))


def edit_json(path, edit):
    values = json.loads(path.read_text())
    edit(values)
    path.write_text(json.dumps(values))


def last_shard(folder):
    model = tf.AutoModelForImageTextToText.from_pretrained(folder)
    model.save_pretrained(folder.with_name("shards"), max_shard_size="100KB")
    (folder / "model.safetensors").unlink()
    shutil.copytree(folder.with_name("shards"), folder, dirs_exist_ok=True)
    return max(folder.glob("*.safetensors"))


def with_config(**changes):
    return lambda folder: edit_json(folder / "config.json", lambda values: values.update(changes))


def with_decoder(**changes):
    return lambda folder: edit_json(folder / "config.json", lambda values: values["text_config"].update(changes))


def with_template(text):
    return lambda folder: (folder / "chat_template.jinja").write_text(text)


TEXT_PARTS = "{% for m in messages %}{% for part in m.content %}{{ part.text }}{% endfor %}{% endfor %}"
FAULTS = {
    "a lost shard": (lambda folder: last_shard(folder).unlink(), "the shard .* is missing"),
    "a truncated shard": (lambda folder: os.truncate(last_shard(folder), 2000), "truncated or damaged"),
    "no tokenizer": (lambda folder: (folder / "tokenizer.json").unlink(), "holds no tokenizer"),
    "a damaged tokenizer": (lambda folder: os.truncate(folder / "tokenizer.json", 500), "tokenizer .* can't be loaded"),
    "AWQ": (with_config(quantization_config={"quant_method": "awq", "bits": 4}), "quantised with awq"),
    "bitsandbytes": (
        with_config(quantization_config={"quant_method": "bitsandbytes", "load_in_4bit": True}),
        "quantised with bitsandbytes",
    ),
    "another vocabulary": (with_decoder(vocab_size=999), "vocabulary in config.json differs from the weights"),
    "a short context": (with_decoder(max_position_embeddings=400), "context of 400 tokens"),
    "an unused adapter": (lambda folder: (folder / "adapter_config.json").write_text("{}"), "would lie unused"),
    "a template of strings": (
        with_template("{% for m in messages %}{{ m.role + ': ' + m.content }}{% endfor %}"),
        "chat template can't take an image",
    ),
    "a template with no image": (with_template(TEXT_PARTS), "drops the image|refused the .* image"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_checkpoint_is_refused(fault, command, tiny, tmp_path):
    damage, message = FAULTS[fault]
    damage(folder := shutil.copytree(tiny("qwen2_5_vl"), tmp_path / "model"))
    settings = own_model(folder, dataset={"source": "synthetic", "limit": 4}, formats=["table", "basic_chart"])
    with pytest.raises(SystemExit, match=message):
        command("check", "--configfile", settings)


def test_the_claim_whose_image_is_refused_is_named(command, tiny, tmp_path):
    Image.new("RGB", (2100, 10)).save("strip.png")
    claims = inline_claims(4)
    claims[3]["basic_chart"] = "strip.png"
    dataset = custom(tmp_path / "claims.json", claims)
    settings = own_model(tiny("qwen2_5_vl"), dataset=dataset, formats=["basic_chart"], diagnosis={"enabled": False})
    with pytest.raises(SystemExit, match="refused the 2100 x 10 image of claim c3"):
        command("check", "--configfile", settings)


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ({"gpu_model": "a100-80gb"}, "gpu_model: .* refuses a100-80gb.* slurm_partition or constraint"),
        ({"slurm_partition": "all"}, "slurm_partition: .* with both quotes"),
    ],
)
def test_a_profile_that_cant_be_submitted_is_refused_before_any_download(resources, message, command, tiny, tmp_path):
    write_json(tmp_path / "site/config.yaml", {"executor": "slurm", "jobs": 1, "set-resources": {"extract": resources}})
    settings = own_model(tiny("llava"), dataset={"source": "synthetic", "limit": 4}, formats=["table"])
    with pytest.raises(SystemExit, match=message):
        command("check", "--configfile", settings, "--profile", "site")
    assert re.search(message, snakemake(tmp_path, "--profile", "site", "--dry-run", check=False))


def test_a_gated_model_says_to_accept_the_licence(tmp_path):
    class Gate(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Gate) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        command = [Path(sys.executable).with_name("routeprobe"), "check", "--config", "models=[internvl3-8b]"]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        hub.shutdown()
    assert done.returncode == 1
    assert re.search("is gated. Accept its licence.*hf auth login", done.stderr)
    assert "Traceback" not in done.stderr


def test_check_names_a_broken_config_file(command):
    Path("broken.yaml").write_text("probe:\n\tC: 1")
    with pytest.raises(SystemExit, match="broken.yaml"):
        command("check", "--configfile", "broken.yaml")


def test_the_pilot_shows_how_each_response_parses(command, tmp_path):
    folder = tiny_models.build("llava", tmp_path / "model", edit=tiny_models.always_says("Y"))
    settings = {"dataset": {"source": "synthetic", "limit": 8}, "formats": ["table", "basic_chart"]}
    settings |= {"generation": {"max_new_tokens": 1}}
    printed = command("check", "--pilot", "--configfile", own_model(folder, **settings))
    assert printed.count("response (cut off): 'Y'\n    parsed as: unparsed") == 8
    assert "8 of 8 answers are unparsed. Of the unparsed, 8 reached generation.max_new_tokens" in printed
    answers = {"supported": "Y", "refuted": "N", "prefix": ""}
    printed = command("check", "--pilot", "--configfile", own_model(folder, **settings, answers=answers))
    assert printed.count("parsed as: Supported") == 8
    assert not Path("results").exists()
