"""What the programs' numbers do not show: files, text, workers and errors."""

import gzip
import http.server
import io
import json
import os
import threading
import zlib

import numpy as np
import pytest

import hardy
from hardy import datasets, iterators, training
from hardy import links as L
from hardy.training import extensions

DATA = datasets.TupleDataset(
    np.random.RandomState(0).normal(size=(8, 3)).astype("f"), np.arange(8, dtype="i") % 2
)


def make(folder, stop=(3, "epoch"), updater=training.StandardUpdater, **options):
    optimizer = hardy.optimizers.SGD(0.1).setup(L.Classifier(L.Linear(3, 2, initialW=0.5)))
    return training.Trainer(
        updater(iterators.SerialIterator(DATA, 4, shuffle=False), optimizer, **options), stop, folder
    )


def weights(trainer):
    return trainer.updater.get_optimizer("main").target.predictor.W.data


def test_reports_reach_the_log_and_the_screen(tmp_path):
    trainer, screen = make(tmp_path), io.StringIO()
    trainer.extend(extensions.observe_value("note", lambda _: 7))
    trainer.extend(extensions.LogReport(postprocess=lambda entry: entry.update(text="a\033[2Jb")))
    trainer.extend(extensions.PrintReport(["epoch", "note", "absent", "text"], out=screen))
    trainer.extend(extensions.ProgressBar(update_interval=6, out=screen))
    trainer.extend(extensions.dump_graph("main/loss"))
    trainer.run()
    lines = screen.getvalue().splitlines()
    assert lines[0].split() == ["epoch", "note", "absent", "text"] and lines[3].split() == [
        "3",
        "7",
        "a",
        "[2Jb",
    ]
    assert lines[4].startswith("100.00%") and "\033" not in screen.getvalue()
    assert [entry["iteration"] for entry in json.loads((tmp_path / "log").read_text())] == [2, 4, 6]
    assert "MatMul" in (tmp_path / "cg.dot").read_text() and not hardy.config.keep_graph_on_report


def test_snapshots_are_pruned_and_found_again(tmp_path):
    (tmp_path / "snapshot_iter_best").write_text("the user's")
    for epochs in 2, 5:
        trainer = make(tmp_path, (epochs, "epoch"))
        trainer.extend(extensions.snapshot(n_retains=2, autoload=True))
        trainer.run()
    unbroken = make(tmp_path, (5, "epoch"))
    unbroken.run()
    np.testing.assert_array_equal(weights(trainer), weights(unbroken))
    assert sorted(os.listdir(tmp_path)) == ["snapshot_iter_10", "snapshot_iter_8", "snapshot_iter_best"]


def test_parallel_shares_add_their_gradients(tmp_path):
    shared = make(tmp_path, updater=training.ParallelUpdater, devices={"main": -1, "second": -1})
    whole = make(tmp_path)
    whole.updater.get_optimizer("main").lr *= 2
    shared.run(), whole.run()
    np.testing.assert_allclose(weights(shared), weights(whole), rtol=1e-5)


def test_what_would_go_wrong_silently_is_refused(tmp_path):
    trainer = make(tmp_path)
    with pytest.raises(ValueError, match="repeat=False"):
        extensions.Evaluator(iterators.SerialIterator(DATA, 4), L.Linear(1))()
    weights(trainer)[0, 0] = np.nan
    trainer.extend(extensions.FailOnNonNumber())
    trainer.extend(extensions.snapshot(filename="last", snapshot_on_error=True))
    with pytest.raises(RuntimeError, match="main/predictor/W has diverged"):
        trainer.run()
    assert os.listdir(tmp_path) == ["last"]


def test_workers_draw_apart_and_pass_on_errors():
    with iterators.MultiprocessIterator(
        datasets.TransformDataset(DATA, lambda _: np.random.rand()), 8
    ) as batches:
        assert len({*next(batches), *next(batches)}) == 16
    for fail, error in (lambda _: 1 // 0, ZeroDivisionError), (lambda _: os._exit(1), RuntimeError):
        with (
            iterators.MultiprocessIterator(datasets.TransformDataset(DATA, fail), 2) as batches,
            pytest.raises(error),
        ):
            next(batches)


def test_a_list_of_pictures_as_people_save_it(tmp_path):
    def chunk(kind, data):
        return len(data).to_bytes(4, "big") + kind + data + zlib.crc32(kind + data).to_bytes(4, "big")

    head = chunk(b"IHDR", bytes([0, 0, 0, 2, 0, 0, 0, 1, 8, 0, 0, 0, 0]))
    picture = (
        b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(bytes([0, 7, 200]))) + chunk(b"IEND", b"")
    )
    (tmp_path / "a b.png").write_bytes(picture)
    (tmp_path / "list").write_bytes(b"\xef\xbb\xbfa b.png\t3\r\n\r\n")
    ((x, t),) = datasets.LabeledImageDataset(tmp_path / "list", tmp_path)[:]
    assert (x.tolist(), x.dtype, t) == ([[[7, 200]]], np.float32, 3)
    (tmp_path / "list").write_text("a.png 1\nb.png cat\n")
    with pytest.raises(ValueError, match="list, line 2"):
        datasets.LabeledImageDataset(tmp_path / "list")


def test_mnist_is_downloaded_once(tmp_path, monkeypatch):
    asked = []

    class Files(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            shape = (2, 28, 28) if "images" in self.path else (2,)
            head = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">i4").tobytes()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(gzip.compress(head + np.full(shape, 51, np.uint8).tobytes()))

    with http.server.HTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(hardy.dataset._download, "_root", str(tmp_path))
        monkeypatch.setattr(datasets._public, "_MNIST", f"http://127.0.0.1:{server.server_port}/")
        try:
            (x, t), pictures = datasets.get_mnist()[0][1], datasets.get_mnist(False, 3, rgb_format=True)[1]
        finally:
            server.shutdown()
    assert (x.shape, t, t.dtype, pictures.shape, len(asked)) == ((784,), 51, np.int32, (2, 3, 28, 28), 4)
    np.testing.assert_allclose(x, 0.2)


def stepped(optimizer, dtype, gradient):
    link = L.Parameter(np.ones(len(gradient), dtype))
    optimizer.setup(link)
    for _ in range(20):
        link.W.grad = np.array(gradient, np.float16).astype(dtype)
        optimizer.update()
    return link.W.data


@pytest.mark.parametrize("name", ["SGD", "MomentumSGD", "Adam", "AMSGrad", "AdaGrad", "RMSprop", "SMORMS3"])
def test_float16_parameters_step_in_float32(name):
    kind, gradient = getattr(hardy.optimizers, name), [0, 1e-2, 1e-4]
    assert np.isfinite(stepped(kind(), np.float16, gradient)).all()
    optimizer = kind()
    optimizer.use_fp32_update()
    want = stepped(kind(), np.float32, gradient).astype(np.float16)
    np.testing.assert_array_equal(stepped(optimizer, np.float16, gradient), want)


def test_a_list_indexes_each_part_of_a_dict_dataset():
    data = datasets.DictDataset(x=np.arange(4))
    assert data[[0, 2]]["x"].tolist() == [0, 2] and data[1:3] == [{"x": 1}, {"x": 2}]
