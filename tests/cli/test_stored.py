"""The files that each release wrote still resume and open. Never make them anew: users hold the same."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import hardy, report
from stored import (
    DIALECTS,
    RESUME_SOLVER,
    SEGMENT,
    STORED,
    TRAIN,
    answers,
    arrays,
    detections,
    resume_detector,
    simulate,
)


@pytest.fixture(autouse=True, params=sorted(path.name for path in STORED.iterdir()))
def release(request: pytest.FixtureRequest, scratch: None) -> None:
    shutil.copytree(STORED / request.param, ".", dirs_exist_ok=True)


def assert_as_expected(prefix: str, got: dict[str, np.ndarray], tolerance: float = 1e-4) -> None:
    """Not to the bit, as the files may be from another instruction set."""
    expected = {
        name: values for name, values in np.load("expected.npz").items() if name.startswith(prefix + "/")
    }
    assert expected
    for name, values in expected.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(got[name], values, 0, tolerance * abs(values).max(), err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], values, err_msg=name)


def test_training_goes_on() -> None:
    data = ["--augment", "flip", "--mean", 0.4, "--std", 0.3]
    done = report(*TRAIN, *data, "--resume", "train.checkpoint", "--steps", 8, "--save", "out.npz")
    assert len(done["losses"]) == 5
    assert_as_expected("train", arrays("train", "out.npz"))


def test_segment_training_goes_on() -> None:
    more = ["--spacing", "1,1,2", "--resume", "segment.checkpoint", "--steps", 30, "--save", "out.npz"]
    assert len(report(*SEGMENT, *more)["losses"]) == 3
    assert_as_expected("segment", arrays("segment", "out.npz"))


def test_detect_training_goes_on() -> None:
    assert_as_expected("detect", resume_detector())


def test_a_saved_detector_finds_what_it_did() -> None:
    assert_as_expected("detector", detections())


def test_a_solver_goes_on() -> None:
    hardy(*RESUME_SOLVER, "--save", "out.npz")
    assert_as_expected("caffe", arrays("caffe", "out.npz"))


def test_saved_models_answer_as_they_did() -> None:
    assert_as_expected("model", answers())
    assert report("info", "model.onnx")["training"]["schedule"] == "cosine"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_simulation_goes_on(dialect: str) -> None:
    simulate(dialect, "--steps", 200, "--resume", f"{dialect}.checkpoint", "--out", "out.npz")
    assert_as_expected(dialect, arrays(dialect, "out.npz"), 1e-9)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_recording_is_drawn_and_keeps_its_form(dialect: str) -> None:
    hardy("sim", "plot", f"{dialect}.npz", "--out", "out.svg")
    assert "<path" in Path("out.svg").read_text()
    simulate(dialect, "--steps", 150, "--out", "out.npz")
    now = np.load("out.npz")
    for name, values in np.load(f"{dialect}.npz").items():
        assert now[name].dtype == values.dtype
        np.testing.assert_allclose(now[name], values, 0, 1e-9 * abs(values).max(), err_msg=name)
