"""info, convert and bench."""

import numpy as np
import pytest
from conftest import hardy, refusal, report
from numpy.testing import assert_allclose

PARAMETERS = (4 * 9 + 4) + 2 * 4 + (3 * 64 + 3)


def test_info_counts() -> None:
    info = report("info", "net.json")
    assert info["parameters"] == PARAMETERS
    assert info["weight_bytes"] == 4 * (PARAMETERS + 2 * 4)
    assert info["inputs"] == [{"name": "input", "dtype": "float32", "shape": [None, 1, 6, 6]}]
    assert (info["layers"][0]["name"], info["layers"][0]["shape"]) == ("body", [1, 4, 4, 4])
    assert report("info", "net.json", "--input", "input=5x1x6x6")["flops"] == 5 * info["flops"]
    text = hardy("info", "net.json").stdout
    assert all(word in text for word in ["head", "1x4x4x4", str(PARAMETERS), "operations", "memory"])
    assert "no input for 'x=1x1x6x6'" in refusal("info", "net.json", "--input", "x=1x1x6x6")


def test_free_sizes() -> None:
    hardy("convert", "net.json", "--outputs", "features", "--input", "Nx1xNxN", "free.onnx")
    info = report("info", "free.onnx")
    assert (info["parameters"], info["assumed_size"]) == (48, 224)
    assert "--input" in refusal("bench", "free.onnx")
    assert report("bench", "free.onnx", "--input", "2x1x9x8", "--runs", 1)["input_shapes"] == [[2, 1, 9, 8]]


def test_convert_keeps_the_function_and_frees_the_batch() -> None:
    hardy("convert", "net.json", "--input", "1x1x6x6", "one.onnx")
    assert report("info", "one.onnx")["inputs"][0]["shape"] == [1, 1, 6, 6]
    assert report("bench", "one.onnx", "--batch", 3, "--runs", 1)["input_shapes"] == [[3, 1, 6, 6]]
    hardy("convert", "one.onnx", "any.onnx")
    hardy("run", "any.onnx", "--input", "x.npy", "--out", "a.npy")
    hardy("run", "net.json", "--input", "x.npy", "--out", "b.npy")
    assert_allclose(np.load("a.npy"), np.load("b.npy"), atol=1e-6)
    assert "absent.npz" in refusal("convert", "net.json", "--weights", "absent.npz", "any.onnx")


@pytest.mark.parametrize(("flags", "batch"), [([], 1), (["--train"], 8)])
def test_bench_times_and_profiles(flags: list[str], batch: int) -> None:
    result = report("bench", "net.json", *flags, "--seconds", 0.01, "--profile")
    assert 0 < result["min_ms"] <= result["median_ms"]
    assert result["runs"] >= 5
    assert result["input_shapes"] == [[batch, 1, 6, 6]]
    assert sum(row["share"] for row in result["profile"]) == pytest.approx(1)
    assert [batch, 3] in [row["shape"] for row in result["profile"] if row["name"].startswith("head")]
    assert any(row["operator"] == "SgdUpdate" for row in result["profile"]) == bool(flags)
    assert "GFLOP/s" in hardy("bench", "net.json", *flags, "--runs", 1, "--profile").stdout
