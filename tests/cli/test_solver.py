"""Solver files, against Caffe's rules written out in NumPy for one linear layer."""

import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import PROGRAM, hardy, refusal, report, write_png

COUNT, BATCH = 7, 3
DRAWS = np.random.default_rng(3)
PIXELS = DRAWS.integers(0, 256, (COUNT, 2, 2, 3))
LABELS = np.arange(COUNT) % 3
SAMPLES = (PIXELS[..., ::-1].transpose(0, 3, 1, 2).reshape(COUNT, -1) - 128) * 0.01
START = {"fc/0": DRAWS.normal(0, 0.3, (3, 12)), "fc/1": DRAWS.normal(0, 0.3, 3)}

DATA = """layer { name: "data" type: "ImageData" top: "data" top: "label"
  transform_param { mean_value: 128 scale: 0.01 } image_data_param { source: "list.txt" batch_size: 3 } }
"""
LINEAR = """layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
  param { lr_mult: 1 } param { lr_mult: 2 decay_mult: 0.5 } inner_product_param { num_output: 3 } }
"""
LOSS = """layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
layer { name: "top1" type: "Accuracy" bottom: "fc" bottom: "label" top: "accuracy" include { phase: TEST } }
"""
BASE = {"net": "net.prototxt", "base_lr": 0.2, "lr_policy": "fixed", "max_iter": 6, "weight_decay": 0.03}


@pytest.fixture(autouse=True)
def files(scratch: None) -> None:
    for i, pixels in enumerate(PIXELS):
        write_png(f"{i}.png", pixels)
    Path("list.txt").write_text("".join(f"{i}.png {label}\n" for i, label in enumerate(LABELS)))
    Path("net.prototxt").write_text(DATA + LINEAR + LOSS)
    np.savez("start.npz", **{name: value.astype(np.float32) for name, value in START.items()})


def solver(more: str = "", **fields: object) -> str:
    given = {name: value for name, value in (BASE | fields).items() if value is not None}
    Path("solver.prototxt").write_text("".join(f"{name}: {value!r}\n" for name, value in given.items()) + more)
    return "solver.prototxt"


def trained(*arguments: object) -> dict[str, np.ndarray]:
    hardy("train", *arguments, "--save", "got.npz")
    return dict(np.load("got.npz"))


def forward(weights: dict[str, np.ndarray], batch: int) -> tuple[float, float, dict[str, np.ndarray]]:
    rows = (batch * BATCH + np.arange(BATCH)) % COUNT
    scores = np.exp(SAMPLES[rows] @ weights["fc/0"].T + weights["fc/1"])
    p = scores / scores.sum(1, keepdims=True)
    slope = (p - np.eye(3)[LABELS[rows]]) / BATCH
    loss, accuracy = -np.log(p[np.arange(BATCH), LABELS[rows]]).mean(), (p.argmax(1) == LABELS[rows]).mean()
    return loss, accuracy, {"fc/0": slope.T @ SAMPLES[rows], "fc/1": slope.sum(0)}


def rate(s: dict, t: int) -> float:
    gamma, power, size = s.get("gamma", 0), s.get("power", 0), s.get("stepsize", 0)
    factors = {
        "fixed": lambda: 1,
        "step": lambda: gamma ** (t // size),
        "exp": lambda: gamma**t,
        "inv": lambda: (1 + gamma * t) ** -power,
        "poly": lambda: (1 - t / s["max_iter"]) ** power,
        "sigmoid": lambda: 1 / (1 + np.exp(-gamma * (t - size))),
        # A value that comes twice takes effect one iteration later.
        "multistep": lambda: gamma ** sum(t >= at for at in (1, 2, 4)),
    }
    return s["base_lr"] * factors[s["lr_policy"]]()


def change(s: dict, t: int, r: float, g: np.ndarray, h: np.ndarray, v: np.ndarray) -> np.ndarray:
    kind, m, e = s.get("type", "SGD"), s.get("momentum", 0), s.get("delta", 1e-8)
    if kind in ("SGD", "Nesterov"):
        old, h[...] = h.copy(), m * h + r * g
        return h if kind == "SGD" else (1 + m) * h - m * old
    if kind == "Adam":
        b = s.get("momentum2", 0.999)
        h[...], v[...] = m * h + (1 - m) * g, b * v + (1 - b) * g * g
        return r * np.sqrt(1 - b ** (t + 1)) / (1 - m ** (t + 1)) * h / (np.sqrt(v) + e)
    keep = {"AdaGrad": 1, "RMSProp": s.get("rms_decay", 0.99), "AdaDelta": m}[kind]
    h[...] = keep * h + (1 if kind == "AdaGrad" else 1 - keep) * g * g
    if kind != "AdaDelta":
        return r * g / (np.sqrt(h) + e)
    d = g * np.sqrt((v + e) / (h + e))
    v[...] = m * v + (1 - m) * d * d
    return r * d


def expected(fields: dict, restart: int | None = None) -> tuple[dict[str, np.ndarray], list[float]]:
    s, losses, batch = BASE | fields, [], 0
    weights = {name: value.copy() for name, value in START.items()}
    history = {name: np.zeros((2, *value.shape)) for name, value in START.items()}
    size, clip = s.get("iter_size", 1), s.get("clip_gradients", np.inf)
    for t in range(s["max_iter"]):
        batch = size if t == restart else batch + size
        passes = [forward(weights, at) for at in range(batch - size, batch)]
        losses.append(np.mean([one[0] for one in passes]))
        sums = {name: sum(one[2][name] for one in passes) for name in weights}
        factor = min(1, clip / np.sqrt(sum((g * g).sum() for g in sums.values())))
        for (name, w), speed, decay in zip(weights.items(), (1, 2), (1, 0.5), strict=True):
            pull = np.sign(w) if s.get("regularization_type") == "L1" else w
            g = sums[name] * factor / size + s["weight_decay"] * decay * pull
            w -= change(s, t, rate(s, t) * speed, g, *history[name])
    return weights, losses


def assert_weights(got: dict[str, np.ndarray], want: dict[str, np.ndarray]) -> None:
    for name, value in want.items():
        np.testing.assert_allclose(got[name], value, atol=2e-5)


RECIPES = [
    {"momentum": 0.9, "lr_policy": "step", "stepsize": 2, "gamma": 0.3},
    {"type": "Nesterov", "momentum": 0.8, "lr_policy": "multistep", "stepvalue": [1, 1, 4], "gamma": 0.5},
    {"type": "AdaGrad", "delta": 0.01, "lr_policy": "inv", "gamma": 0.2, "power": 0.75},
    {"type": "RMSProp", "rms_decay": 0.9, "base_lr": 0.02, "lr_policy": "exp", "gamma": 0.8},
    {"type": "AdaDelta", "momentum": 0.9, "delta": 0.001, "lr_policy": "sigmoid", "gamma": -0.5, "stepsize": 3},
    {"type": "Adam", "momentum": 0.8, "momentum2": 0.9, "delta": 0.01, "lr_policy": "poly", "power": 0.7},
    {"type": "Adam", "base_lr": 0.02, "regularization_type": "L1"},
    {"momentum": 0.5, "iter_size": 3, "clip_gradients": 1.2},
    {"clip_gradients": 0, "lr_policy": "poly"},
]


@pytest.mark.parametrize("fields", RECIPES)
def test_each_rule_gives_caffes_weights(fields: dict) -> None:
    assert_weights(trained(solver(**fields), "--weights", "start.npz"), expected(fields)[0])


@pytest.mark.parametrize("ending", ["", ".h5"])
@pytest.mark.parametrize("fields", [RECIPES[1], RECIPES[4], RECIPES[5]])
def test_a_snapshot_goes_on_with_its_history_and_rewound_data(fields: dict, ending: str) -> None:
    Path("run").mkdir()
    path = solver("snapshot_format: HDF5" if ending else "", **fields, snapshot=4, snapshot_prefix="run/a")
    assert (
        report("train", "-solver", path, "-weights=start.npz")["snapshot"]
        == f"run/a_iter_6.solverstate{ending}"
    )
    names = {f"a_iter_{n}.{kind}{ending}" for n in (4, 6) for kind in ("caffemodel", "solverstate")}
    assert {file.name for file in Path("run").iterdir()} == names
    Path("run").rename("moved")
    Path("run").mkdir()
    got = trained("-solver", path, "-snapshot", f"moved/a_iter_4.solverstate{ending}")
    assert_weights(got, expected(fields, restart=4)[0])


@pytest.mark.parametrize(
    ("state", "weights"), [("kept/a_iter_4", "kept/a_iter_4"), ("best", "best"), ("kept/best", "kept/a_iter_4")]
)
def test_a_copied_snapshot_goes_on_with_its_own_weights(state: str, weights: str) -> None:
    path = solver(snapshot=4, snapshot_prefix="a")
    hardy("train", path, "-weights", "start.npz")
    Path("kept").mkdir()
    Path("a_iter_4.solverstate").rename(f"{state}.solverstate")
    assert_weights(trained(path, "--resume", f"{state}.solverstate"), expected({})[0])
    Path("a_iter_4.caffemodel").rename(f"{weights}.caffemodel")
    hardy("train", path)
    assert_weights(trained(path, "--resume", f"{state}.solverstate"), expected({})[0])


def test_further_gpus_multiply_the_batches() -> None:
    assert_weights(trained(solver(), "-weights", "start.npz", "-gpu", "0,1"), expected({"iter_size": 2})[0])


def test_the_log_is_caffes() -> None:
    path = solver(display=3, average_loss=2, test_iter=2, test_interval=6)
    log = hardy("train", path, "-weights", "start.npz").stderr
    assert all(re.match(r"I\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+\] ", line) for line in log.splitlines())
    weights, losses = expected({})

    def numbers(pattern: str) -> list[float]:
        return [float(found) for found in re.findall(pattern, log)]

    last = (losses[5] + forward(weights, 6)[0]) / 2
    shown = numbers(r"Iteration \d(?: \(\S+ iter/s, \S+s/3 iters\))?, loss = (\S+)")
    assert shown == pytest.approx([losses[0], (losses[2] + losses[3]) / 2, last], abs=1e-4)
    own = numbers(r"    Train net output #0: loss = (\S+) \(\* 1 = \S+ loss\)")
    assert own == pytest.approx([losses[0], losses[3]], abs=1e-4)
    assert numbers(r"Iteration \d, lr = (\S+)") == [0.2, 0.2]
    assert numbers(r"Iteration (\d), Testing net \(#0\)") == [0, 6]
    # The second test goes on where the first stopped.
    tests = [np.mean([forward(w, at + i)[:2] for i in (0, 1)], 0) for w, at in ((START, 0), (weights, 2))]
    assert numbers(r"Test net output #1: loss = (\S+)") == pytest.approx([t[0] for t in tests], abs=1e-4)
    assert numbers(r"Test net output #0: accuracy = (\S+)") == pytest.approx([t[1] for t in tests], abs=1e-4)


def test_states_choose_the_layers_of_each_net() -> None:
    def marker(name: str, rule: str) -> str:
        return f'layer {{ name: "{name}" type: "Reduction" bottom: "fc" top: "{name}" include {{ {rule} }} }}'

    net = (
        DATA
        + LINEAR
        + LOSS
        + marker("a", 'stage: "a"')
        + marker("b", 'stage: "b"')
        + marker("c", "min_level: 2")
    )
    Path("other.prototxt").write_text(DATA + LINEAR + marker("d", "phase: TEST"))
    states = 'test_state { } test_state { stage: "b" level: 2 } train_state { level: 3 }'
    fields = {"net": None, "test_net": "other.prototxt", "test_iter": [1, 1], "test_interval": 6, "display": 9}
    path = solver(f'net_param {{ state {{ stage: "a" }} {net} }} {states}', **fields)
    assert [set(one) for one in report("train", path)["tests"]] == [
        {"d", "label"},
        {*"abc", "loss", "accuracy"},
    ]
    for flags, outputs in (([], "a c loss"), (["-level", 0, "-stage", "b"], "a b loss")):
        assert (
            re.findall(r"Train net output #\d: (\w+)", hardy("train", path, *flags).stderr) == outputs.split()
        )


def test_a_parameter_that_no_gradient_reaches_still_decays() -> None:
    cut = LOSS.replace('top: "loss"', 'top: "loss" propagate_down: false propagate_down: false')
    Path("net.prototxt").write_text(DATA + LINEAR + cut)
    for size in (1, 2):
        got = trained(solver(iter_size=size), "-weights", "start.npz")
        assert_weights(got, {name: value * (1 - 0.2 * 0.03) ** 6 for name, value in START.items()})


def test_a_net_with_no_loss_only_decays() -> None:
    Path("net.prototxt").write_text(DATA + LINEAR)
    assert "no loss" in hardy("train", solver(), "-weights", "start.npz", "--save", "got.npz").stderr
    assert_weights(np.load("got.npz"), {name: value * (1 - 0.2 * 0.03) ** 6 for name, value in START.items()})


def test_onnx_is_the_net_as_in_test_up_to_its_loss() -> None:
    data = DATA.replace("transform_param", "include { phase: TRAIN } transform_param")
    more = """layer { name: "bn" type: "BatchNorm" bottom: "fc" top: "fc"
        batch_norm_param { use_global_stats: false } }
        layer { name: "drop" type: "Dropout" bottom: "fc" top: "fc" }"""
    Path("net.prototxt").write_text(data + LINEAR + more + LOSS)
    w = trained(solver(), "-weights", "start.npz")
    hardy("train", solver(), "-weights", "start.npz", "--save", "m.onnx")
    np.save("x.npy", SAMPLES.reshape(COUNT, 3, 2, 2).astype(np.float32))
    hardy("run", "m.onnx", "--input", "x.npy", "--out", "y.npy")
    centred = SAMPLES @ w["fc/0"].T + w["fc/1"] - w["bn/0"] / w["bn/2"]
    np.testing.assert_allclose(np.load("y.npy"), centred / np.sqrt(w["bn/1"] / w["bn/2"] + 1e-5), atol=1e-4)


def test_the_last_display_leaves_batch_norm_as_the_snapshot_has_it() -> None:
    norm = 'layer { name: "bn" type: "BatchNorm" bottom: "fc" top: "fc" }'
    Path("net.prototxt").write_text(DATA + LINEAR + norm + LOSS)
    got = trained(solver(display=2, iter_size=2, test_iter=1, test_interval=2), "-weights", "start.npz")
    assert got["bn/2"] == pytest.approx(sum(0.999**n for n in range(12)))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"lr_policy": "stepp"}, "solver.prototxt: unknown lr_policy 'stepp'; did you mean 'step'?"),
        ({"lr_policy": None}, "it has no lr_policy"),
        ({"lr_policy": "step"}, "stepsize is 0"),
        ({"type": "adam"}, "did you mean 'Adam'?"),
        ({"type": "SGD", "solver_type": 0}, "both type and solver_type"),
        ({"type": "RMSProp", "momentum": 0.9}, "RMSProp takes no momentum"),
        ({"regularization_type": "L3"}, "regularization_type"),
        ({"iter_size": 0}, "iter_size is 0"),
        ({"base_rl": 1}, "solver.prototxt:6:1"),
        ({"train_net": "net.prototxt"}, "exactly one of"),
        ({"net": "absent.prototxt"}, "working folder"),
        ({"test_iter": 1}, "no test_interval"),
        ({"test_net": "net.prototxt"}, "test_iter"),
        ({"snapshot_prefix": "absent/a"}, "snapshot_prefix"),
        ({"base_lr": 1e30}, "diverged"),
    ],
)
def test_a_bad_solver_is_refused(fields: dict, words: str) -> None:
    assert words in refusal("train", solver(**fields), "-weights", "start.npz", "--save", "got.npz")


def test_a_state_that_does_not_fit_is_refused() -> None:
    hardy("train", solver(snapshot_prefix="a"))
    state = Path("a_iter_6.solverstate")
    assert "history has 2 blobs" in refusal("train", solver(type="Adam"), "-snapshot", state)
    assert "-weights" in refusal("train", solver(), "-snapshot", "a_iter_6.caffemodel")
    assert "not both" in refusal("train", solver(), "-snapshot", state, "-weights", "start.npz", status=2)
    Path("net.prototxt").write_text(DATA + LINEAR.replace("num_output: 3", "num_output: 4") + LOSS)
    assert "'fc/0' is 3x12" in refusal("train", solver(), "-snapshot", state)
    state.write_bytes(state.read_bytes()[:-20])
    assert state.name in refusal("train", solver(), "-snapshot", state)


def test_a_hang_up_snapshots_and_an_interrupt_stops() -> None:
    path = solver(max_iter=2**30, display=2**29, snapshot_prefix="a", snapshot_after_train=False)
    with subprocess.Popen([PROGRAM, "train", path], stderr=subprocess.PIPE, text=True) as run:
        for words, number in (("Iteration 0, lr", signal.SIGHUP), (".solverstate", signal.SIGINT)):
            assert any(words in line for line in run.stderr)
            run.send_signal(number)
        rest = run.stderr.read()
    assert run.returncode == 130
    assert Path(re.search(r"-snapshot (\S+)", rest)[1]).exists()


def test_test_gives_the_mean_of_each_output() -> None:
    loss, accuracy = np.mean([forward(START, at)[:2] for at in range(4)], 0)
    line = ["test", "-model", "net.prototxt", "-weights", "start.npz", "-iterations", 4]
    assert report(*line)["outputs"] == pytest.approx({"loss": loss, "accuracy": accuracy}, abs=1e-5)
    assert f"accuracy = {accuracy:g}\n" in hardy(*line).stdout
    assert "this is a solver" in refusal("test", "-model", solver(), "-weights", "start.npz")


def test_time_takes_a_net_with_or_without_a_loss() -> None:
    head = 'input: "data" input_shape { dim: [10, 1, 6, 6] }'
    tail = 'layer { name: "prob" type: "Softmax" bottom: "fc" top: "prob" }'
    Path("deploy.prototxt").write_text(head + LINEAR + tail)
    for net in ("deploy.prototxt", "net.prototxt"):
        layers = {layer["name"]: layer for layer in report("time", "-model", net, "-iterations", 2)["layers"]}
        assert layers["fc"]["forward_ms"] > 0 and layers["fc"]["backward_ms"] > 0
    np.savez("w.npz", **{"fc/0": np.ones((3, 36), np.float32), "fc/1": np.ones(3, np.float32)})
    assert "no data layer feeds 'data'" in refusal("test", "deploy.prototxt", "--weights", "w.npz")


def test_a_deploy_net_trains_by_flags() -> None:
    """It names no fillers, and its BatchNorm and Dropout must train although its phase is TEST."""
    Path("deploy.prototxt").write_text("""input: "data" input_shape { dim: [10, 1, 6, 6] }
        layer { name: "c" type: "Convolution" bottom: "data" top: "c"
                convolution_param { num_output: 4 kernel_size: 3 } }
        layer { name: "bn" type: "BatchNorm" bottom: "c" top: "c" }
        layer { name: "gain" type: "Scale" bottom: "c" top: "c" scale_param { bias_term: true } }
        layer { name: "relu" type: "ReLU" bottom: "c" top: "c" }
        layer { name: "drop" type: "Dropout" bottom: "c" top: "c" dropout_param { dropout_ratio: 0.1 } }
        layer { name: "fc" type: "InnerProduct" bottom: "c" top: "fc" inner_product_param { num_output: 3 } }
        layer { name: "prob" type: "Softmax" bottom: "fc" top: "prob" }""")
    data = ["--data", "data.npz"]
    for saved, tested in (("m.caffemodel", "deploy.prototxt --weights m.caffemodel"), ("m.onnx", "m.onnx")):
        run = report("train", "deploy.prototxt", *data, "--lr", 0.02, "--batch", 12, "--save", saved)
        assert run["accuracy"] == 1
        assert report("test", *tested.split(), *data)["loss"] == pytest.approx(run["evaluation_loss"], rel=1e-3)
    sums = [trained("deploy.prototxt", *data, "--steps", 1, *more)["bn/2"] for more in ([], ["--freeze", "bn"])]
    assert sums == [1, 0]


def test_a_diverged_weight_is_named_and_never_snapshotted() -> None:
    path = solver(base_lr=1e15, snapshot=1, snapshot_prefix="s", max_iter=20)
    assert "diverged at step 3: layer 'fc'" in hardy("train", "-solver", path, status=1).stderr
    assert sorted(map(str, Path().glob("*.caffemodel"))) == ["s_iter_1.caffemodel", "s_iter_2.caffemodel"]


@pytest.mark.parametrize("kind", ["ImageData", "Data"])
def test_resume_equals_an_unbroken_run_and_snapshot_reads_the_data_anew(kind: str) -> None:
    data = DATA.replace("scale: 0.01", "scale: 0.01 mirror: true").replace(
        "batch_size", "shuffle: true batch_size"
    )
    if kind == "Data":
        hardy("convert_imageset", "./", "list.txt", "db")
        data = data.replace("ImageData", "Data").replace("image_data_param", "data_param")
        data = data.replace('"list.txt" shuffle: true', '"db" backend: LMDB')
    Path("net.prototxt").write_text(data + LINEAR + LOSS)
    path = solver(iter_size=2, test_iter=1, test_interval=2, snapshot=1, snapshot_prefix="s", momentum=0.9)
    whole = report("train", path, "--weights", "start.npz", "--save", "whole.npz")
    for step in 3, 4:
        resumed = report("train", path, "--resume", f"s_iter_{step}.solverstate", "--save", "resumed.npz")
        assert Path("resumed.npz").read_bytes() == Path("whole.npz").read_bytes()
        assert resumed["tests"] == whole["tests"]
    assert (trained(path, "-snapshot", "s_iter_3.solverstate")["fc/0"] != np.load("whole.npz")["fc/0"]).any()
