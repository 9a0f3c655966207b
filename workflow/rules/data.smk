# The claims and their images. Each `job` stands for the jobs that write a pattern of core/layout.py.

job = study.job(layout.DOWNLOAD)


rule download:
    input:
        start=job.start,
    output:
        job.output,
    log:
        study.path("logs/download/{file}.log"),
    localrule: True
    conda:
        study.environment
    params:
        command=study.command,
    message:
        "Downloading the dataset {wildcards.file}"
    shell:
        RUN


job = study.job(layout.CLAIMS)


rule prepare:
    input:
        start=job.start,
        dataset=ancient(job.needs(layout.DOWNLOAD)),
    output:
        claims=job.output,
        table_only=study.path(layout.TABLE_ONLY),
    log:
        study.path("logs/prepare.log"),
    conda:
        study.environment
    resources:
        mem_mb=growing(4000),
        runtime=growing(60),
    params:
        command=study.command,
    message:
        "Reading the claims and drawing their charts"
    shell:
        RUN
