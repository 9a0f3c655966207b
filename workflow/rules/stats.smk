rule paper_tables:
    input:
        wiring.results("extract"),
        wiring.probes(),
        wiring.signal("paper_tables"),
    output:
        [report(path, category="Statistics") for path in wiring.statistics("paper")],
    log:
        f"{OUT}/logs/paper_tables.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda wildcards, attempt: 8000 * attempt,
        runtime=lambda wildcards, attempt: 30 * attempt,
    shell:
        "python -m routeprobe.job paper_tables 2>&1 | tee {log:q}"


rule control_tables:
    input:
        wiring.results("extract"),
        wiring.probes(),
        wiring.inner_folds(),
        wiring.permutations(),
        wiring.signal("control_tables"),
    output:
        [report(path, category="Statistics") for path in wiring.statistics("control")],
    log:
        f"{OUT}/logs/control_tables.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda wildcards, attempt: 8000 * attempt,
        runtime=lambda wildcards, attempt: 30 * attempt,
    shell:
        "python -m routeprobe.job control_tables 2>&1 | tee {log:q}"


rule causal_tables:
    input:
        wiring.results("extract", "knockout", "patching"),
        wiring.signal("causal_tables"),
    output:
        [report(path, category="Statistics") for path in wiring.statistics("causal")],
    log:
        f"{OUT}/logs/causal_tables.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda wildcards, attempt: 8000 * attempt,
        runtime=lambda wildcards, attempt: 30 * attempt,
    shell:
        "python -m routeprobe.job causal_tables 2>&1 | tee {log:q}"
