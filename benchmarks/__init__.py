"""Speed and calibration benchmarks. Run one as `python -m benchmarks.NAME`, or all with `make bench`."""
