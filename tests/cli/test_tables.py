"""A first run on a table: it learns with no options, and the model keeps the table's units."""

from pathlib import Path

import numpy as np
import pytest
from conftest import hardy, network, refusal, report
from numpy.testing import assert_allclose, assert_array_equal

UNIT = np.random.default_rng(0).normal(size=(100, 3))
FEATURES = np.c_[UNIT * [20000, 10, 0.001] + [60000, 40, 0.005], np.full(100, 2024)]
PRICES = 300000 + 50000 * (UNIT[:, 1] + UNIT[:, 2])


def table(name: str, header: str, *columns: np.ndarray) -> str:
    np.savetxt(name, np.column_stack(columns), delimiter=",", header=header, comments="")
    return name


def perceptron(outputs: int) -> str:
    last = {"type": "linear", "id": "answer", "units": outputs}
    return network("mlp.json", [4], {"type": "linear", "units": 16}, "relu", last)


def predictions(*arguments: object) -> np.ndarray:
    hardy("run", *arguments, "--out", "out.npy")
    return np.array(np.load("out.npy"))


def test_classes_are_learnt_from_columns_of_any_range() -> None:
    data = table("t.csv", "a,b,c,d,label", FEATURES, PRICES > 300000)
    train = ["train", perceptron(2), "--data", data, "--no-plots"]
    done = hardy(*train, "--save", "m.onnx")
    assert "epoch 250/250" in done.stderr
    assert len(done.stderr.splitlines()) < 40
    assert report("test", "m.onnx", "--data", data)["accuracy"] > 0.95
    assert "(--standardize)" in hardy(*train, "--no-standardize", "--steps", 1).stderr
    assert report(*train, "--epochs", 2)["steps"] == 8
    refusal(*train, "--standardize", "--no-standardize", status=2)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_large_values_are_fitted_in_their_own_units(optimizer: str) -> None:
    data = table("t.csv", "a,b,c,d,target", FEATURES, PRICES)
    fitted = report("train", perceptron(1), "--data", data, "--optimizer", optimizer, "--save", "m.onnx")
    np.save("rows.npy", FEATURES)
    error = np.mean((predictions("m.onnx", "--input", "rows.npy")[:, 0] - PRICES) ** 2)
    assert error < 0.02 * PRICES.var()
    assert_allclose(fitted["evaluation_loss"], error, rtol=1e-2)


def test_the_statistics_go_with_the_parameters() -> None:
    data = table("t.csv", "a,b,c,d,target", FEATURES, PRICES)
    train = ["train", perceptron(1), "--data", data, "--no-plots"]
    hardy(*train, "--steps", 3, "--checkpoint", "c")
    hardy(*train, "--steps", 6, "--resume", "c", "--save", "w.npz")
    hardy(*train, "--steps", 6, "--save", "m.onnx")
    weights = np.load("w.npz")
    assert_allclose(weights["standardize.input_mean"], FEATURES.mean(0), rtol=1e-6)
    assert_allclose(weights["standardize.input_std"], [*FEATURES.std(0)[:3], 1], rtol=1e-5)
    assert_allclose(weights["standardize.output_std"], [PRICES.std()], rtol=1e-6)
    expected = predictions("m.onnx", "--input", data)
    for source in ["w.npz", "m.onnx"]:
        assert_array_equal(predictions("mlp.json", "--weights", source, "--input", data), expected)

    other = table("u.csv", "a,b,c,d,label", 2 * FEATURES, np.arange(100) % 3)
    again = ["--data", other, "--replace-head", "--standardize", "--steps", 1, "--save", "v.npz"]
    hardy("train", "m.onnx", *again)
    assert_array_equal(np.load("v.npz")["standardize.input_mean"], weights["standardize.input_mean"])
    assert "standardize.output_std" not in np.load("v.npz")


def test_run_finds_the_columns_of_a_table() -> None:
    data = table("t.csv", "a,b,c,d,target", FEATURES, PRICES)
    hardy("train", perceptron(1), "--data", data, "--steps", 2, "--save", "m.onnx")
    np.save("rows.npy", FEATURES)
    expected = predictions("m.onnx", "--input", "rows.npy")
    Path("blank.csv").write_text("a,b,c,d,target\n" + "".join(f"{a},{b},{c},{d},\n" for a, b, c, d in FEATURES))
    turned = table("turned.csv", "d,c,b,a", FEATURES[:, ::-1])
    for name in [data, "blank.csv", turned, table("bare.csv", "", FEATURES)]:
        assert_array_equal(predictions("m.onnx", "--input", name), expected)
    narrow = table("narrow.csv", "a,b,c", FEATURES[:, :3])
    assert "narrow.csv: a sample is 3" in refusal("run", "m.onnx", "--input", narrow)


def test_names_are_left_out_and_stray_classes_shown() -> None:
    rows = "name,a,b,c,d,label\nAnn,1,2,3,4,yes\nBob,4,3,2,1,no\n"
    Path("t.csv").write_text(rows)
    assert "'name' holds text" in hardy("train", perceptron(2), "--data", "t.csv", "--steps", 1).stderr
    Path("t.csv").write_text(rows + "Cy,1,1,1,1,yes.\n")
    assert "'no', 'yes', 'yes.'" in refusal("train", perceptron(2), "--data", "t.csv")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1,5 200,5\n2,5 300,25\n", [[1.5, 200.5], [2.5, 300.25]]),
        ("1,5 2\n2,5 3\n", [[1.5, 2], [2.5, 3]]),
        ("1, 200\n2, 300\n", [[1, 200], [2, 300]]),
        ("a,b\n1 200,5\n2 300,6\n", [[1200, 5], [2300, 6]]),
    ],
)
def test_blanks_and_commas_together(text: str, rows: list[list[float]]) -> None:
    Path("t.csv").write_text(text)
    assert_array_equal(predictions(network("n.json", [2], "relu"), "--input", "t.csv"), rows)


def test_a_column_of_text_may_hold_another_separator() -> None:
    for cell in ("x;y", '"x; y"', "x|y"):
        Path("t.csv").write_text(f"a,b,tags\n1,2,{cell}\n3,4,{cell}\n5,6,{cell}\n")
        assert_array_equal(
            predictions(network("n.json", [2], "relu"), "--input", "t.csv"), [[1, 2], [3, 4], [5, 6]]
        )
