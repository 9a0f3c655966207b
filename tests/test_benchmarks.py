from benchmarks import gpu


def test_the_gpu_benchmark_agrees_with_its_reference_in_small(capsys):
    gpu.main(["--small"])
    printed = capsys.readouterr().out
    assert printed.count("claims/s over 4 claims") == 2
    assert float(printed.split("within ")[1].split()[0]) < 1e-4
