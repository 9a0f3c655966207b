# By default glibc returns each layer's arrays to the kernel, and faults them in again for the next.
KEEP_HEAP = "MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456"


# `key` is a hash of the probe's settings and code, and `ticket` of the activations, so earlier fits stay valid.
rule probe:
    input:
        f"{OUT}/activations/{{model}}/{{condition}}.h5",
    output:
        f"{OUT}/probes/{{key}}/{{model}}/{{condition}}/{{ticket}}/layers-{{block}}.npz",
    log:
        f"{OUT}/logs/probe/{{key}}/{{model}}/{{condition}}/{{ticket}}-{{block}}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 60 * attempt,
    params:
        heap=KEEP_HEAP,
    shell:
        "{params.heap} python -m routeprobe.job probe {wildcards.model} {wildcards.condition} {wildcards.block} 2>&1 | tee {log:q}"


rule inner_folds:
    input:
        wiring.inner_fold_inputs,
    output:
        f"{OUT}/probes/{{key}}/{{model}}/{{evidence}}/{{ticket}}/inner-folds.npz",
    log:
        f"{OUT}/logs/inner_folds/{{key}}/{{model}}/{{evidence}}/{{ticket}}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 120 * attempt,
    params:
        heap=KEEP_HEAP,
    shell:
        "{params.heap} python -m routeprobe.job inner_folds {wildcards.model} {wildcards.evidence} 2>&1 | tee {log:q}"


rule permute:
    input:
        f"{OUT}/activations/{{model}}/{{condition}}.h5",
    output:
        f"{OUT}/probes/{{key}}/{{model}}/{{condition}}/{{ticket}}/permutations-{{counts}}.npz",
    log:
        f"{OUT}/logs/permute/{{key}}/{{model}}/{{condition}}/{{ticket}}-{{counts}}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 120 * attempt,
    params:
        heap=KEEP_HEAP,
    shell:
        "{params.heap} python -m routeprobe.job permute {wildcards.model} {wildcards.condition} 2>&1 | tee {log:q}"
