# The tables, figures and pages. They are made as archives in store/, and then copied to their public names.

job = study.job(layout.SECTIONS)


rule analyse:
    input:
        start=job.start,
        questions=ancient(job.needs(layout.CLAIMS)),
        model_files=ancient(job.needs(layout.ACTIVATIONS, layout.INTERVENTIONS)),
        trials=ancient(job.needs(layout.MARKERS)),
        probes=job.needs(layout.PROBES, layout.INNER_FOLDS, layout.TRANSFER),
        tests=job.needs(layout.PERMUTATIONS, layout.EVIDENCE_TESTS, layout.SIMILARITY),
    output:
        job.output,
    log:
        job.log,
    conda:
        study.environment
    resources:
        mem_mb=growing(8000),
        runtime=growing(30 * max(1, len(study.schedule.settings.models))),
    params:
        command=study.command,
    message:
        "Making the tables and figures of the section '{wildcards.section}', for every model and format"
    shell:
        RUN


job = study.job(layout.PAGES)


use rule analyse as render with:
    input:
        start=job.start,
        sections=job.needs(layout.SECTIONS),
    output:
        job.output,
    log:
        job.log,
    resources:
        mem_mb=growing(4000),
        runtime=growing(30),
    message:
        "Joining the sections into the report"


# One rule for each section and each page, of the study and of its variants. A page waits for all that it links to.
for part in study.parts:
    job = study.job(part.paths[0])

    rule:
        name:
            f"publish_{part.name}"
        input:
            start=job.start,
            archive=job.needs(layout.SECTIONS, layout.PAGES),
            linked=ancient(job.needs(*(path for other in study.parts for path in other.paths))),
        output:
            [report(study.path(path), study.caption(text), part.heading) for path, text in part.captions.items()],
        log:
            study.path(f"logs/publish/{part.name}.log"),
        localrule: True
        conda:
            study.environment
        params:
            command=study.command,
        message:
            f"Publishing {part.description}"
        shell:
            RUN
