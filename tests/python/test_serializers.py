"""Saved files: both kinds, old ones, wrong ones and damaged ones."""

import io
import os
import pickle
import zipfile

import numpy as np
import pytest

import hardy
from hardy import functions as F
from hardy import links as L
from hardy import serializers, training

X = np.random.RandomState(0).normal(size=(5, 3)).astype(np.float32)
KINDS = pytest.mark.parametrize("save", [serializers.save_npz, serializers.save_hdf5])


def net():
    return hardy.Chain(first=L.Linear(4), norm=L.BatchNormalization(axis=0), unused=L.Linear(2))


def step(model, optimizer):
    optimizer.update(lambda: F.sum(F.sin(model.norm(model.first(X)))))


@KINDS
def test_a_resumed_run_equals_an_unbroken_one(save, tmp_path):
    models = net(), net()
    optimizers = [hardy.optimizers.Adam(0.1).setup(model) for model in models]
    step(models[0], optimizers[0])
    for name, (source, target) in {"model": models, "state": optimizers}.items():
        save(tmp_path / name, source)
        serializers.load_npz(tmp_path / name, target)
    assert sorted(os.listdir(tmp_path)) == ["model", "state"] and models[1].unused.W.data is None
    for pair in zip(models, optimizers, strict=True):
        step(*pair)
    np.testing.assert_array_equal(models[0].first.W.data, models[1].first.W.data)
    np.testing.assert_array_equal(models[0].norm.avg_var, models[1].norm.avg_var)


@KINDS
def test_a_trainers_log_survives(save, tmp_path):
    def make():
        batches = hardy.iterators.SerialIterator(list(zip(X, np.int32([0, 1, 1, 0, 1]), strict=True)), 2)
        optimizer = hardy.optimizers.SGD().setup(L.Classifier(L.Linear(2)))
        updater = training.StandardUpdater(batches, optimizer)
        return training.Trainer(updater, (4, "iteration"), tmp_path, [training.extensions.LogReport()])

    first, second = make(), make()
    first.run()
    save(tmp_path / "snapshot", first)
    serializers.load_hdf5(tmp_path / "snapshot", second)
    assert second.get_extension("LogReport").log == first.get_extension("LogReport").log != []
    assert (second.updater.epoch_detail, second.elapsed_time) == (1.6, first.elapsed_time)


def test_an_old_optimiser_file_has_no_count_for_each_parameter(tmp_path):
    moments = {f"W/{name}": np.ones((2, 3), np.float32) for name in "mv"}
    serializers.save_npz(tmp_path / "state", {"t": 7, "epoch": 1, **moments})
    link = L.Linear(3, 2, nobias=True)
    serializers.load_npz(tmp_path / "state", hardy.optimizers.Adam().setup(link))
    assert link.W.update_rule.t == 7 and link.W.update_rule.state["v"].sum() == 6


@KINDS
def test_wrong_keys_and_shapes_are_named(save, tmp_path):
    path = tmp_path / "saved.model"
    save(path, hardy.Chain(predictor=L.Linear(3, 2)))
    with pytest.raises(KeyError, match=r"saved.model has no 'W'.*'predictor/W', 'predictor/b'"):
        serializers.load_npz(path, L.Linear(3, 2))
    with pytest.raises(ValueError, match=r"'predictor/W' has the shape \(2, 3\), but \(2, 1\)"):
        serializers.load_npz(path, L.Linear(1, 2), "predictor/")
    with pytest.warns(UserWarning, match="nothing has used the keys 'predictor/b'"):
        serializers.load_npz(path, L.Linear(3, 2, nobias=True), "predictor/")


@KINDS
def test_a_truncated_file_is_refused_by_name(save, tmp_path):
    path = tmp_path / "cut.model"
    save(path, L.Linear(30, 20))
    whole = path.read_bytes()
    for size in range(0, len(whole), len(whole) // 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"cut\.model"):
            serializers.load_npz(path, L.Linear(30, 20))


class Trap:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


def test_nothing_is_unpickled(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match="Pickles are never read"):
        serializers.load_npz(tmp_path / "pickle", L.Linear(1))
    for objects in Trap(), [Trap()]:
        np.savez(file := io.BytesIO(), W=np.array(objects))
        with pytest.raises(ValueError, match="'W' is damaged, or is no array"):
            serializers.load_npz(file, L.Linear(1, nobias=True))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_none_is_known_in_each_protocol(protocol):
    file, link = io.BytesIO(), L.Linear(1, nobias=True)
    with zipfile.ZipFile(file, "w") as archive, archive.open("W.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "|O", "fortran_order": False, "shape": ()})
        pickle.dump(np.array(None), member, protocol)
    serializers.load_npz(file, link)
    assert link.W.data is None


@KINDS
@pytest.mark.parametrize("saved, first", [([1, 2], []), ((0.5,), (0,)), (2.5, 0)])
def test_a_persistent_value_comes_back_as_it_was(tmp_path, save, saved, first):
    link = hardy.Link()
    link.add_persistent("value", saved)
    save(tmp_path / "file", link)
    link.value = first
    serializers.load_npz(tmp_path / "file", link)
    assert link.value == saved


def test_a_failed_save_keeps_the_old_file(tmp_path):
    serializers.save_npz(tmp_path / "kept", L.Linear(2, 2))
    with pytest.raises(Exception, match="pickle"):
        serializers.save_npz(tmp_path / "kept", {"W": X, "f": np.array([lambda: 0])})
    assert os.listdir(tmp_path) == ["kept"] and zipfile.ZipFile(tmp_path / "kept").namelist() == [
        "W.npy",
        "b.npy",
    ]


@KINDS
def test_an_optimiser_of_float16_resumes(tmp_path, save):
    first, second = (
        hardy.optimizers.MomentumSGD(1, 0.5).setup(L.Parameter(np.zeros(1, np.float16))) for _ in "12"
    )
    first.update(lambda: F.sum(first.target()))
    save(tmp_path / "file", first)
    serializers.load_npz(tmp_path / "file", second)
    second.update(lambda: F.sum(second.target()))
    assert second.target.W.item() == -1.5
