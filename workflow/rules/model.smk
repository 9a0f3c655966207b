# From a checkpoint to HDF5 files.
#
# Snakemake deletes a job's outputs before it runs and after it fails. So a job that runs a model saves its files in
# .saved/ folders, and has only a marker as its output. A link_* job then gives each file its public name.
# Inputs with fixed names are ancient(), as the files' fingerprints cover their content.

job = study.job(layout.FETCHED)


rule fetch_model:
    input:
        start=job.start,
    output:
        job.output,
    log:
        study.path("logs/fetch/{model}-{key}.log"),
    localrule: True
    conda:
        study.environment
    params:
        command=study.command,
    message:
        "Fetching and checking the weights of {wildcards.model}"
    shell:
        RUN


# Each of these jobs loads a model once, for a bundle of conditions. A profile gives the first two rules their GPU
# nodes. Under such a profile, the third takes their jobs that need no GPU.
MODEL_RULES = {"extract": layout.EXTRACTED, "intervene": layout.INTERVENED, "model_on_cpu": layout.RAN_ON_CPU}

for name, marker in MODEL_RULES.items():
    job = study.model_job(marker)

    rule:
        name:
            name
        input:
            start=job.start,
            claims=ancient(job.needs(layout.CLAIMS)),
            weights=ancient(job.needs(layout.FETCHED)),
            answers=ancient(job.needs(layout.ACTIVATIONS, layout.INTERVENTIONS)),
        output:
            touch(job.output),
        log:
            study.path(f"logs/{name}/{{model}}/{{bundle}}.log"),
        conda:
            study.environment
        threads: 8
        resources:
            gpu=job.gpus,
            nodes=1,
            mem_mb=job.megabytes,
            runtime=job.minutes,
        params:
            command=study.command_in_turn,
            work=job.work,
        message:
            "Running {wildcards.model}: {params.work}"
        shell:
            RUN


job = study.job(layout.JOINED)


# Where extraction.jobs_per_model splits a model's conditions into shards, this job writes their files.
rule join_shards:
    input:
        start=job.start,
        claims=ancient(job.needs(layout.CLAIMS)),
        weights=ancient(job.needs(layout.FETCHED)),
        shards=ancient(job.needs(layout.EXTRACTED, layout.RAN_ON_CPU)),
    output:
        touch(job.output),
    log:
        study.path("logs/join_shards/{model}/{bundle}.log"),
    conda:
        study.environment
    resources:
        mem_mb=growing(8000),
        runtime=growing(60),
    params:
        command=study.command,
    message:
        "Joining the shards of {wildcards.model}"
    shell:
        RUN


job = study.model_job(layout.ASKED)


# It runs on the submitting host, as compute nodes often have no network.
rule ask:
    input:
        start=job.start,
        claims=ancient(job.needs(layout.CLAIMS)),
        answers=ancient(job.needs(layout.ACTIVATIONS)),
    output:
        touch(job.output),
    log:
        study.path("logs/ask/{model}/{bundle}.log"),
    localrule: True
    conda:
        study.environment
    params:
        command=study.command,
        work=job.work,
    message:
        "Asking the server of {wildcards.model}: {params.work}"
    shell:
        RUN


job = study.job(layout.ACTIVATIONS)


rule link_activations:
    input:
        start=job.start,
        measured=ancient(job.needs(layout.EXTRACTED, layout.RAN_ON_CPU, layout.JOINED, layout.ASKED)),
    output:
        job.output,
    log:
        study.path("logs/link/activations/{model}/{condition}.log"),
    localrule: True
    conda:
        study.environment
    params:
        command=study.command,
    message:
        "Putting the activations of {wildcards.model} on {wildcards.condition} in place"
    shell:
        RUN


job = study.job(layout.INTERVENTIONS)


use rule link_activations as link_intervention with:
    input:
        start=job.start,
        measured=ancient(job.needs(layout.INTERVENED, layout.RAN_ON_CPU)),
    output:
        job.output,
    log:
        study.path("logs/link/{intervention}/{model}/{condition}.log"),
    message:
        "Putting the {wildcards.intervention} results of {wildcards.model} on {wildcards.condition} in place"
