# How a job comes to run.
#
# A file's time can't say whether it is current: a checkout changes it, and an edit to imported code does not. So the
# plan judges each file by its content, and calls a job due if its output is missing, damaged or made otherwise.
#
# Every job has this rule's output among its inputs, as `job.start`. It is ancient() for all but the jobs that are due,
# and the plan renews this rule's input when the DAG has such a job. So Snakemake runs `start`, and then those jobs.
# Both files are markers in .snakemake/, which lets a dry run leave the output folder as it is.


rule start:
    input:
        study.job(layout.STARTED).needs(layout.PLANNED),
    output:
        touch(study.path(layout.STARTED)),
    log:
        study.path("logs/start.log"),
    localrule: True
    conda:
        study.environment
    params:
        command=study.command,
    message:
        "Keeping the model's work safe, and removing results of other settings"
    shell:
        RUN
