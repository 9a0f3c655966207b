# The probes. Each file is in store/, under a key that covers its settings, its inputs and its code.
# The first three rules do not depend on probe.C, so a new value leaves their files alone.

job = study.job(layout.GRAMS)


rule gram:
    input:
        start=job.start,
        activations=ancient(job.needs(layout.ACTIVATIONS)),
    output:
        job.output,
    log:
        job.log,
    conda:
        study.environment
    resources:
        mem_mb=growing(4000),
        runtime=growing(60),
    params:
        command=study.command,
    message:
        "Computing the Gram matrices of {wildcards.model} on {wildcards.condition}"
    shell:
        "".join(f"export {name}={value}; " for name, value in KEEP_MEMORY.items()) + RUN


job = study.job(layout.EVIDENCE_TESTS)


use rule gram as evidence_test with:
    input:
        start=job.start,
        activations=ancient(job.needs(layout.ACTIVATIONS)),
    output:
        job.output,
    log:
        job.log,
    resources:
        mem_mb=growing(8000),
        runtime=growing(120),
    message:
        "Testing whether the states of {wildcards.model} depend on the evidence, in each format"


job = study.job(layout.SIMILARITY)


use rule gram as similarity with:
    input:
        start=job.start,
        activations=ancient(job.needs(layout.ACTIVATIONS)),
    output:
        job.output,
    log:
        job.log,
    resources:
        mem_mb=growing(4000),
        runtime=growing(30),
    message:
        "Comparing the states of {wildcards.model} in each format with those in the reference format"


job = study.job(layout.PROBES)


use rule gram as probe with:
    input:
        start=job.start,
        activations=ancient(job.needs(layout.ACTIVATIONS)),
        grams=job.needs(layout.GRAMS),
    output:
        job.output,
    log:
        job.log,
    message:
        "Probing layers {wildcards.block} of {wildcards.model} on {wildcards.condition}"


job = study.job(layout.INNER_FOLDS)


use rule gram as inner_folds with:
    input:
        start=job.start,
        activations=ancient(job.needs(layout.ACTIVATIONS)),
        grams=job.needs(layout.GRAMS),
    output:
        job.output,
    log:
        job.log,
    resources:
        mem_mb=growing(4000),
        runtime=growing(120),
    message:
        "Choosing the layer to probe in {wildcards.model} on {wildcards.evidence}"


job = study.job(layout.PERMUTATIONS)


use rule gram as permute with:
    input:
        start=job.start,
        activations=ancient(job.needs(layout.ACTIVATIONS)),
        grams=job.needs(layout.GRAMS),
    output:
        job.output,
    log:
        job.log,
    resources:
        mem_mb=growing(4000),
        runtime=growing(120),
    message:
        "Probing {wildcards.model} on {wildcards.condition} with shuffled labels"


job = study.job(layout.TRANSFER)


use rule gram as transfer with:
    input:
        start=job.start,
        activations=ancient(job.needs(layout.ACTIVATIONS)),
        grams=job.needs(layout.GRAMS),
    output:
        job.output,
    log:
        job.log,
    message:
        "Carrying the probes of {wildcards.model} from each format to the others"
