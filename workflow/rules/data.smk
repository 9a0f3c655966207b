rule download:
    output:
        wiring.download(),
    log:
        f"{OUT}/logs/download.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        "python -m routeprobe.job download 2>&1 | tee {log:q}"


rule prepare:
    input:
        ancient(wiring.download()),
        wiring.signal("prepare"),
    output:
        wiring.data(),
    log:
        f"{OUT}/logs/prepare.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 60 * attempt,
    shell:
        "python -m routeprobe.job prepare 2>&1 | tee {log:q}"
