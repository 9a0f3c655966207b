# Your cluster: edit the partitions, the account and the GPU type here.
default-resources:
  slurm_partition: cpu
  # slurm_account: my-project
set-resources:
  extract: &gpu_job
    slurm_partition: gpu
    gpu_model: a100  # as `sinfo -o %G` names it
  intervene: *gpu_job

# The rest suits most clusters.
executor: slurm
jobs: 100
cores: 8        # the most threads that one job asks for
local-cores: 2  # downloads run on the submitting host
retries: 2      # each attempt asks for more time, and extraction resumes
keep-going: true
rerun-incomplete: true
latency-wait: 60
slurm-status-command: squeue  # works without accounting, and notices scancel at once
slurm-init-seconds-before-status-checks: 10
slurm-keep-successful-logs: true
slurm-delete-logfiles-older-than: 0  # never
slurm-logdir: results/slurm-logs
