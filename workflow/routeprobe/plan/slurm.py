"""Work round what Snakemake's SLURM plugins get wrong, and refuse early what they would refuse late."""

import builtins
import os
import re
import shlex
import shutil

from routeprobe.core.errors import raise_if_any
from routeprobe.core.files import STATE, digest, write_text
from routeprobe.plan.command_line import Resources

_NAMES = ("slurm_partition", "slurm_account", "gpu_model", "qos", "constraint")
_FOR_GPU_NODES = {"gpu", "gpu_model", "gres", "slurm_partition", "constraint", "qos", "slurm_extra"}
# Snakemake tries each value as Python first. Besides Python's own names, it defines these.
_DEFINED = {*dir(builtins), "attempt", "branch", "collect", "evaluate", "exists", "lookup", "threads", "wildcards"}

# The plugin would wait for ever on a job that was preempted and not queued again. As failed, it is retried.
_STATUS = """set -o pipefail
"$real" "$@" | sed 's/|PREEMPTED/|FAILED/'"""
# The plugins add --gpus to a request that `gres` already makes, in sbatch and again in the job's srun.
_SUBMIT = """for word; do [[ $word == --gres=*gpu* ]] && export ROUTEPROBE_GRES=1; done
words=()
for word; do [[ $word == --gpus=*:0 || ( $word == --gpus=* && $ROUTEPROBE_GRES ) ]] || words+=("$word"); done
exec "$real" "${words[@]}"
"""
_WRAPPERS = {"squeue": _STATUS, "sacct": _STATUS, "sbatch": _SUBMIT, "srun": _SUBMIT}
_OTHER_COMMANDS = ("sacctmgr", "scancel", "scontrol", "sinfo", "sshare")


def names_gpu_nodes(resources: Resources) -> bool:
    """Whether the resources can send a rule to GPU nodes, where its jobs that need no GPU do not belong."""
    return any(name in _FOR_GPU_NODES for name, _ in resources)


def require_submittable(resources: Resources) -> None:
    """Refuse values that would fail only when their job is submitted, after the weights have been downloaded."""
    problems = []
    for name, given in resources:
        if name not in _NAMES or not re.fullmatch(r"""['"]?[\w.,+-]+['"]?""", text := str(given)):
            continue
        if name == "gpu_model" and not re.fullmatch(r"[\w.]+", text.strip("'\"")):
            problems.append(
                f"gpu_model: Snakemake's SLURM plugin refuses {text}, as it takes only letters, digits, _ and dots. "
                "Remove gpu_model, and choose those GPUs with slurm_partition or constraint."
            )
        elif text in _DEFINED or re.fullmatch(r"\d+([._,+-]\d+)+", text):
            problems.append(
                f"{name}: Snakemake would run {text} as Python. Write it as \"'{text}'\", with both quotes."
            )
    raise_if_any("the profile can't be submitted", problems)


def wrap_commands() -> None:
    """Put wrappers before SLURM's own commands, on the PATH that Snakemake and its jobs use."""
    # The plugins drop SLURM_CONF before they call srun, and before every command if Snakemake is itself in a job.
    configuration = os.environ.get("SLURM_CONF")
    export = f"export SLURM_CONF={shlex.quote(configuration)}\n" if configuration else ""
    bodies = dict.fromkeys(_OTHER_COMMANDS, 'exec "$real" "$@"') | _WRAPPERS
    scripts = {
        name: f"#!/bin/bash\nreal={shlex.quote(real)}\n{export}{body}\n"
        for name, body in bodies.items()
        if (real := shutil.which(name))
    }
    folder = (STATE / "slurm" / digest(scripts)).absolute()
    for name, script in scripts.items():
        if not os.access(folder / name, os.X_OK):
            write_text(folder / name, script)
            (folder / name).chmod(0o755)
    if scripts:
        os.environ["PATH"] = os.pathsep.join([str(folder), os.environ["PATH"]])
