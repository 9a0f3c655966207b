# Run from the repository's root, as `make demo` does.
configfile: resources/demo.yaml
cores: all
rerun-incomplete: true
quiet: [host, reason]
