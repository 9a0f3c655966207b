rule paper_figures:
    input:
        wiring.statistics("paper"),
        wiring.signal("paper_figures"),
    output:
        wiring.typeset("paper"),
        [report(path, category="Figures") for path in wiring.figures("paper")],
    log:
        f"{OUT}/logs/paper_figures.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 30 * attempt,
    shell:
        "python -m routeprobe.job paper_figures 2>&1 | tee {log:q}"


rule control_figures:
    input:
        wiring.statistics("paper"),
        wiring.statistics("control"),
        wiring.signal("control_figures"),
    output:
        wiring.typeset("control"),
        [report(path, category="Figures") for path in wiring.figures("control")],
    log:
        f"{OUT}/logs/control_figures.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 30 * attempt,
    shell:
        "python -m routeprobe.job control_figures 2>&1 | tee {log:q}"


rule causal_figures:
    input:
        wiring.statistics("causal"),
        wiring.signal("causal_figures"),
    output:
        wiring.typeset("causal"),
        [report(path, category="Figures") for path in wiring.figures("causal")],
    log:
        f"{OUT}/logs/causal_figures.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 30 * attempt,
    shell:
        "python -m routeprobe.job causal_figures 2>&1 | tee {log:q}"


rule page:
    input:
        wiring.presented(),
        wiring.signal("page"),
    output:
        report(f"{OUT}/report.html", category="Report"),
    log:
        f"{OUT}/logs/page.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=lambda wildcards, attempt: 4000 * attempt,
        runtime=lambda wildcards, attempt: 30 * attempt,
    shell:
        "python -m routeprobe.job page 2>&1 | tee {log:q}"
