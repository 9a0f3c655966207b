# One model at a time on a workstation. The scope leaves a cluster unlimited.
workflow.register_resource("model_jobs", 1)


resource_scopes:
    model_jobs="local",


rule fetch_model:
    input:
        wiring.signal("fetch-{model}"),
    output:
        f"{OUT}/models/{{model}}/{{key}}.json",
    log:
        f"{OUT}/logs/fetch/{{model}}-{{key}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        "python -m routeprobe.job fetch {wildcards.model} 2>&1 | tee {log:q}"


rule extract:
    input:
        wiring.model_inputs,
    output:
        f"{OUT}/activations/{{model}}/{{condition}}.h5",
    log:
        f"{OUT}/logs/extract/{{model}}/{{condition}}.log",
    wildcard_constraints:
        model=wiring.stale_models("extract"),
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        gpu=wiring.gpus,
        nodes=1,
        model_jobs=1,
        mem_mb=wiring.model_memory,
        runtime=wiring.model_minutes,
    shell:
        "python -m routeprobe.job extract {wildcards.model} {wildcards.condition} 2>&1 | tee {log:q}"


rule intervene:
    input:
        wiring.model_inputs,
    output:
        f"{OUT}/interventions/{{kind}}/{{model}}/{{condition}}.h5",
    log:
        f"{OUT}/logs/{{kind}}/{{model}}/{{condition}}.log",
    wildcard_constraints:
        kind="knockout|patching",
        model=wiring.stale_models("knockout", "patching"),
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        gpu=wiring.gpus,
        nodes=1,
        model_jobs=1,
        mem_mb=wiring.model_memory,
        runtime=wiring.model_minutes,
    shell:
        "python -m routeprobe.job {wildcards.kind} {wildcards.model} {wildcards.condition} 2>&1 | tee {log:q}"
