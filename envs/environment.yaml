channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - -r requirements.txt
variables:
  ROUTEPROBE_PYTHON: python  # Outside this environment, jobs run in the Python that runs Snakemake.
