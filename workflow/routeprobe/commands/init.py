"""`routeprobe init`: files to start from."""

from pathlib import Path

from routeprobe.core.files import SHIPPED

# The shipped config.yaml is the paper's study. A new user starts from her own claims, on a model that runs anywhere.
_STARTER_SETTINGS = {
    "# The paper's study.": "# yaml-language-server: $schema=config.schema.json\n# Your study.",
    "output: results/paper": "output: results/study",
    "scitabalign_plus  # or scitab,": "custom  # or scitabalign_plus, scitab,",
    "comparisons, custom": "comparisons",
    "path: null     #": "path: example/claims.csv  #",
    "models: [qwen2.5-vl-7b, qwen2.5-vl-32b, internvl3-8b]": "models: [smolvlm-256m]",
    "max_new_tokens: 1024": "max_new_tokens: 64  # the paper's models reason first, and need 1024",
}


def write_starter_files(folder: Path) -> None:
    """Write a config, its schema, a SLURM profile and example claims. A file that is already there is kept."""
    config = (SHIPPED / "config.yaml").read_text(encoding="utf-8")
    for shipped, starter in _STARTER_SETTINGS.items():
        config = config.replace(shipped, starter)
    files = {
        Path("config.yaml"): config.encode(),
        Path("config.schema.json"): (SHIPPED / "resources/config.schema.json").read_bytes(),
    }
    for source, target in (("profiles/slurm-a100", "profiles/slurm-a100"), ("resources/example", "example")):
        for path in sorted(path for path in (SHIPPED / source).rglob("*") if path.is_file()):
            files[target / path.relative_to(SHIPPED / source)] = path.read_bytes()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            with (folder / name).open("xb") as file:
                file.write(content)
            print(f"wrote {folder / name}")
        except FileExistsError:
            print(f"kept  {folder / name}, which was already there")
    print("Next: routeprobe check, then routeprobe run")
