"""hardy.caffe, hardy.dnn, and Caffe's nets under hardy.load."""

import gc
import subprocess
import sys
import weakref
import zlib
from pathlib import Path

import numpy as np
import pytest

import hardy
from hardy import caffe, dnn

HERE = Path(__file__).parent / "pycaffe"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the script has left its files."""
    made = tmp_path_factory.mktemp("pycaffe")
    run = subprocess.run(
        [sys.executable, "-m", "hardy", HERE / "script.py", "seen.npz"],
        cwd=made,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert "Test net output #0: accuracy" in run.stderr
    return made


def test_a_script_with_python_layers_sees_what_it_does_in_caffe(folder):
    seen, expected = np.load(folder / "seen.npz"), np.load(HERE / "expected.npz")
    assert set(seen) == set(expected)
    for name, want in expected.items():
        assert seen[name].shape == want.shape, name
        np.testing.assert_allclose(seen[name], want, atol=2e-5 * np.abs(want).max(), err_msg=name)


NET = """
input: "data" input_shape { dim: 1 dim: 3 dim: 6 dim: 6 }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 2 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer { name: "pool" type: "Pooling" bottom: "conv" top: "pool"
        pooling_param { pool: AVE global_pooling: true } }
layer { name: "fc" type: "InnerProduct" bottom: "pool" top: "fc"
        inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
layer { name: "prob" type: "Softmax" bottom: "fc" top: "prob" }
"""
PICTURE = np.random.RandomState(0).randint(256, size=(8, 8, 3)).astype(np.uint8)


@pytest.fixture
def files(tmp_path):
    paths = tmp_path / "net.prototxt", tmp_path / "net.caffemodel"
    paths[0].write_text(NET)
    caffe.set_random_seed(4)
    caffe.Net(paths[0], caffe.TEST).save(paths[1])
    return paths


def test_each_way_to_run_a_net_agrees(files):
    x = dnn.blobFromImage(PICTURE, 1 / 255, (6, 4), (1, 2, 3), swapRB=True)
    assert x.shape == (1, 3, 4, 6)
    net = caffe.Net(*files, caffe.TEST)
    net.blobs["data"].reshape(*x.shape)
    want = net.forward(data=x)["prob"]
    assert want.std() > 0
    opencv = dnn.readNetFromCaffe(*files)
    opencv.setInput(x)
    np.testing.assert_allclose(opencv.forward(), want, rtol=1e-5)
    np.testing.assert_allclose(opencv.forward(["fc", "prob"])[0], net.blobs["fc"].data, rtol=1e-5)
    np.testing.assert_allclose(hardy.load(*files)(x).data, want, rtol=1e-5)


def test_blob_from_image():
    got = dnn.blobFromImage(PICTURE, 0.5, mean=(1, 2, 3), swapRB=True)
    np.testing.assert_array_equal(got[0], (PICTURE[..., ::-1] - np.array([1, 2, 3])).transpose(2, 0, 1) / 2)
    cropped = dnn.blobFromImage(PICTURE, size=(8, 4), crop=True)
    np.testing.assert_array_equal(cropped[0], PICTURE[2:6].transpose(2, 0, 1))


def write_png(path, pixels):
    def chunk(kind, body):
        return len(body).to_bytes(4, "big") + kind + body + zlib.crc32(kind + body).to_bytes(4, "big")

    header = b"".join(size.to_bytes(4, "big") for size in pixels.shape[1::-1]) + bytes([8, 2, 0, 0, 0])
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


def test_classifier(files, tmp_path):
    write_png(tmp_path / "picture.png", PICTURE)
    picture = caffe.io.load_image(tmp_path / "picture.png")
    np.testing.assert_allclose(picture, PICTURE / 255, rtol=1e-6)
    halved = caffe.io.resize_image(picture, (4, 4))
    np.testing.assert_allclose(halved, picture.reshape(4, 2, 4, 2, 3).mean((1, 3)), rtol=1e-5)
    classifier = caffe.Classifier(*files, image_dims=(8, 8), raw_scale=4)
    crops = 4 * caffe.io.oversample([picture], (6, 6)).transpose(0, 3, 1, 2)
    want = hardy.load(*files)(crops).data
    np.testing.assert_allclose(classifier.predict([picture]), want.mean(0, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(classifier.predict([picture] * 2, oversample=False), want[[4, 4]], rtol=1e-5)


def test_messages_are_read_back_and_damage_is_refused():
    array = np.arange(6.0).reshape(1, 2, 3)
    data = caffe.io.array_to_blobproto(array).SerializeToString()
    blob = caffe.proto.caffe_pb2.BlobProto()
    blob.ParseFromString(data)
    np.testing.assert_array_equal(caffe.io.blobproto_to_array(blob), array)
    datum = caffe.proto.caffe_pb2.Datum.FromString(caffe.io.array_to_datum(array, -2).SerializeToString())
    assert datum.label == -2 and (caffe.io.datum_to_array(datum) == array).all()
    with pytest.raises(ValueError, match="cut short"):
        blob.ParseFromString(data[:-1])


class Meddler(caffe.Layer):
    act = None

    def reshape(self, bottom, top):
        top[0].reshape(1)

    def forward(self, bottom, top):
        Meddler.act()

    def backward(self, top, propagate_down, bottom):
        pass


def solver_with(tmp_path, module, layer, tail=""):
    python = f'python_param {{ module: "{module}" layer: "{layer}" }}'
    (tmp_path / "train.prototxt").write_text(
        f'{tail or NET} layer {{ name: "own" type: "Python" bottom: "prob" bottom: "data" top: "own" '
        f"loss_weight: 1 {python} }}"
    )
    (tmp_path / "solver.prototxt").write_text(f'net: "{tmp_path}/train.prototxt" base_lr: 1 lr_policy: "fixed"')
    return caffe.get_solver(tmp_path / "solver.prototxt")


def test_a_layers_exception_reaches_the_script_and_the_solver_goes_on(tmp_path, monkeypatch):
    solver = solver_with(tmp_path, __name__, "Meddler")
    for act, error in (lambda: 1 / 0, ZeroDivisionError), (solver.solve, RuntimeError):
        monkeypatch.setattr(Meddler, "act", act)
        with pytest.raises(error):
            solver.step(1)
    monkeypatch.setattr(Meddler, "act", lambda: None)
    solver.step(2)
    assert solver.iter == 2
    with pytest.raises(ModuleNotFoundError, match="nowhere"):
        solver_with(tmp_path, "nowhere", "Loss")


def test_a_solver_is_freed(tmp_path, monkeypatch):
    monkeypatch.setattr(Meddler, "act", lambda: None)
    solver = solver_with(tmp_path, __name__, "Meddler")
    solver.step(1)
    weights, alive = solver.net.params["fc"][0].data, weakref.ref(solver.net)
    del solver
    gc.collect()
    assert alive() is None and np.isfinite(weights).all()


def test_dice_loss_is_built_in_where_its_module_is_absent(tmp_path):
    tail = """input: "x" input_shape { dim: 1 dim: 2 dim: 4 } input: "data" input_shape { dim: 1 dim: 1 dim: 4 }
              layer { name: "prob" type: "Softmax" bottom: "x" top: "prob" }"""
    net = solver_with(tmp_path, "pyLayer", "DiceLoss", tail).net
    net.blobs["x"].data[0, 1] = [1, 1, -1, -1]
    net.blobs["data"].data[0, 0] = [1, 0, 0, 0]
    np.testing.assert_allclose(net.forward()["own"], [2 / 3], rtol=1e-4)


def test_wrong_use_is_explained(files):
    net = caffe.Net(*files, caffe.TEST)
    with pytest.raises(RuntimeError, match="needs a forward pass"):
        net.backward()
    with pytest.raises(ValueError, match="no layer 'fc7'; it has input, conv"):
        net.forward(end="fc7")
    with pytest.raises(ValueError, match=r"\(1, 3, 6, 6\), but \(2, 3, 6, 6\)"):
        net.forward(data=np.zeros((2, 3, 6, 6)))
    net.blobs["data"].reshape(1, 2, 6, 6)
    with pytest.raises(hardy._core.InvalidType, match="layer 'conv'"):
        net.forward()
    with pytest.raises(OSError, match="absent"):
        net.copy_from("absent.caffemodel")
    with pytest.raises(AttributeError, match=r"Hardy lacks caffe\.NetSpec"):
        caffe.NetSpec  # noqa: B018


def test_a_net_shares_a_solvers_weights(files, tmp_path):
    (tmp_path / "solver").write_text(
        f'net: "{files[0]}" base_lr: 1 lr_policy: "fixed" test_iter: 1 test_interval: 9'
    )
    solver, net = caffe.get_solver(tmp_path / "solver"), caffe.Net(*files, caffe.TEST)
    with pytest.raises(NotImplementedError, match="keeps its own"):
        solver.net.share_with(net)
    for each in net, solver.test_nets[0]:
        each.share_with(solver.net)
    solver.net.params["fc"][1].data[0] = 50
    assert net.forward()["prob"][0, 0] == solver.test_nets[0].forward()["prob"][0, 0] == 1
    net.save(tmp_path / "shared.caffemodel")
    assert caffe.Net(files[0], tmp_path / "shared.caffemodel", caffe.TEST).params["fc"][1].data[0] == 50
    net.copy_from(files[1])
    assert solver.net.params["fc"][1].data[0] == 0
