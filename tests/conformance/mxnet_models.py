#!/usr/bin/env python3
"""Compares whole models with MXNet: real ones with their weights, big symbols with random weights, training by
Module, the .params files that Hardy writes, and a RecordIO file that MXNet writes."""

from __future__ import annotations

import argparse
import importlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from caffe_onnx import Array, run_in_onnx_runtime
from mxnet_oracle import MODELS, TOLERANCE, mx, nets, program, relative_error, run_in_mxnet

Hardy = Callable[..., str]
Errors = Iterator[tuple[str, float]]

SYMBOLS: dict[str, dict[str, tuple[int, ...]]] = {
    "Inception-BN": {"data": (1, 3, 224, 224)},
    "lightened_cnn": {"data": (1, 1, 128, 128)},
    "ssd_512_vgg16_atrous": {"data": (1, 3, 512, 512)},
    "mask_rcnn_resnet18_v1b_coco": {"data": (1, 3, 600, 800)},
    "static_bert_qa": {"data0": (1, 384), "data1": (1, 384), "data2": (1,)},
}
random = np.random.RandomState(0)


def saved_arrays(path: object) -> dict[str, Array]:
    return {name[4:]: array.asnumpy() for name, array in mx.nd.load(str(path)).items()}


def compare_outputs(
    hardy: Hardy, model: list[object], inputs: dict[str, Array], want: dict[str, Array]
) -> Errors:
    np.savez("inputs.npz", **inputs)  # type: ignore[arg-type, unused-ignore]
    hardy("run", *model, "--input", "inputs.npz", "--out", "run.npz")
    yield "in Hardy", relative_error(nets.load("run.npz"), want)
    hardy("convert", *model, "net.onnx")
    yield "in ONNX Runtime", relative_error(run_in_onnx_runtime(Path("net.onnx"), inputs), want)


def real_model(hardy: Hardy, folder: Path, name: str) -> Errors:
    symbol, weights = folder / name / f"{name}-symbol.json", folder / name / f"{name}-0000.params"
    shape, low, high = MODELS[name]
    for batch in (1, 3):
        inputs = {"data": random.uniform(low, high, (batch, *shape[1:])).astype(np.float32)}
        want = run_in_mxnet(mx.sym.load(str(symbol)), inputs | saved_arrays(weights))
        for what, error in compare_outputs(hardy, [symbol, "--weights", weights], inputs, want):
            yield f"batch {batch} {what}", error
    hardy("convert", symbol, "--weights", weights, "again.params")
    ours, theirs = mx.nd.load("again.params"), mx.nd.load(str(weights))
    same = ours.keys() == theirs.keys() and all((ours[k].asnumpy() == theirs[k].asnumpy()).all() for k in ours)
    yield "MXNet loads the .params that Hardy wrote", 0 if same else np.inf


def random_array(name: str, shape: tuple[int, ...]) -> Array:
    """At scales that keep the activations of a deep network alive."""
    if name.endswith("weight"):
        return np.asarray(random.normal(0, np.prod(shape[1:]) ** -0.5, shape), np.float32)
    low, high = (0.5, 1.5) if name.endswith(("gamma", "var", "scale")) else (-0.1, 0.1)
    low, high = (8, 300) if "anchor" in name else (low, high)
    return np.asarray(random.uniform(low, high, shape), np.float32)


def before_first_sort(symbol: Any) -> Any:
    inner = (each for each in symbol.get_internals() if each.get_children() is not None)
    sorts = {
        node["name"] for node in json.loads(symbol.tojson())["nodes"] if node["op"].endswith(("nms", "sort"))
    }
    return next((each.get_children() for each in inner if each.name in sorts), None)


def big_symbol(hardy: Hardy, folder: Path, name: str) -> Errors:
    path, shapes = folder / "symbols" / f"{name}-symbol.json", SYMBOLS[name]
    symbol = mx.sym.load(str(path))
    found, _, states = symbol.infer_shape(**shapes)
    listed = [*zip(symbol.list_arguments(), found, strict=True)]
    listed += zip(symbol.list_auxiliary_states(), states, strict=True)
    weights = {
        key: random_array(key, shape) for key, shape in listed if key not in shapes and "label" not in key
    }
    mx.nd.save("random.params", {f"arg:{key}": mx.nd.array(array) for key, array in weights.items()})
    limits = {"data": (-1, 1), "data0": (0, 30000), "data1": (0, 2), "data2": (300, 301)}
    inputs = {key: random.uniform(*limits[key], shape).astype(np.float32) for key, shape in shapes.items()}
    inputs = {key: array if key == "data" else np.floor(array) for key, array in inputs.items()}
    model: list[object] = [path, "--weights", "random.params"]
    if (head := before_first_sort(symbol)) is not None:
        symbol = head
        model += ["--outputs", ",".join(symbol.list_outputs())]
    yield from compare_outputs(hardy, model, inputs, run_in_mxnet(symbol, inputs | weights))


def small_classifier() -> Any:
    """It has each kind of parameter that Module treats differently."""
    x = mx.sym.BatchNorm(mx.sym.var("data"), name="bn_data", use_global_stats=True)
    x = mx.sym.Convolution(x, name="conv", kernel=(3, 3), num_filter=6, lr_mult=0.5)
    x = mx.sym.tanh(mx.sym.BatchNorm(x, name="bn", fix_gamma=False))
    x = mx.sym.Pooling(x, kernel=(3, 3), stride=(2, 2), pooling_convention="full")
    x = mx.sym.FullyConnected(x, mx.sym.var("frozen_weight", lr_mult=0), name="frozen", num_hidden=9)
    x = mx.sym.FullyConnected(x, bias=mx.sym.var("fc_bias", wd_mult=3), name="fc", num_hidden=4)
    return mx.sym.SoftmaxOutput(x, name="softmax", grad_scale=2)


def training(hardy: Hardy, symbol: Any, weights: dict[str, Array], x: Array, y: Array, steps: int) -> Errors:
    """Steps on one batch. The error is a share of the largest change in a parameter."""
    (label,) = (name for name in symbol.list_arguments() if name.endswith("label"))
    module = mx.mod.Module(symbol, label_names=[label])
    module.bind([("data", x.shape)], [(label, y.shape)])
    states = symbol.list_auxiliary_states()
    module.set_params(
        *({k: mx.nd.array(v) for k, v in weights.items() if (k in states) == on} for on in (0, 1))
    )
    module.save_checkpoint("net", 0)
    module.init_optimizer(optimizer="sgd", optimizer_params={"learning_rate": 0.05, "momentum": 0.9, "wd": 0.1})
    for _ in range(steps):
        module.forward_backward(mx.io.DataBatch([mx.nd.array(x)], [mx.nd.array(y)]))
        module.update()
    mx.nd.waitall()
    np.savez("data.npz", x=x, y=y)
    recipe = ("--steps", steps, "--batch", len(x), "--optimizer", "sgd", "--lr", 0.05, "--weight-decay", 0.1)
    files = ("--weights", "net-0000.params", "--data", "data.npz", "--save", "net-0001.params", "--no-plots")
    hardy("train", "net-symbol.json", *files, *recipe)
    for kind, ours, theirs in zip(
        ["arg", "aux"], mx.model.load_checkpoint("net", 1)[1:], module.get_params(), strict=True
    ):
        names = [name for name in theirs if name != "bn_data_gamma"]  # which is fixed, yet decays
        changes = [
            {name: arrays[name].asnumpy() - weights[name] for name in names} for arrays in (ours, theirs)
        ]
        if names:
            joined = [{kind: np.concatenate([x.ravel() for x in each.values()])} for each in changes]
            yield f"{kind}: after step {steps}", relative_error(*joined)


def small_training(hardy: Hardy) -> Errors:
    symbol = small_classifier()
    x, y = random.uniform(-1, 1, (8, 3, 10, 10)).astype(np.float32), np.arange(8, dtype=np.float32) % 4
    found, _, states = symbol.infer_shape(data=x.shape)
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    weights = {key: random_array(key, shape) for key, shape in zip(names, found + states, strict=True)}
    del weights["data"], weights["softmax_label"]
    yield from training(hardy, symbol, weights, x, y, 3)


def real_training(hardy: Hardy, folder: Path) -> Errors:
    """With smooth activations: rounding can flip a ReLU, and then MXNet's own kernels differ by 2e-3."""
    stem = folder / "cifar_resnet20_v1" / "cifar_resnet20_v1"
    smooth = Path(f"{stem}-symbol.json").read_text().replace('"relu"', '"softrelu"')
    symbol = mx.sym.SoftmaxOutput(mx.sym.load_json(smooth), name="softmax")
    x, y = random.uniform(-1, 1, (8, 3, 32, 32)).astype(np.float32), np.arange(8, dtype=np.float32)
    yield from training(hardy, symbol, saved_arrays(f"{stem}-0000.params"), x, y, 1)


def record_file(hardy: Hardy) -> Errors:
    """It tests small_training's checkpoint. Each id is the mark at which the writer cuts a record."""
    write_png = importlib.import_module("conftest").write_png
    writer = mx.recordio.MXRecordIO("val.rec", "w")
    for index in range(12):
        write_png("picture.png", random.randint(0, 256, (10, 10, 3)))
        writer.write(mx.recordio.pack((0, index % 4, 0xCED7230A, index), Path("picture.png").read_bytes()))
    writer.close()
    batch = next(
        mx.io.ImageRecordIter(path_imgrec="val.rec", data_shape=(3, 10, 10), batch_size=12, verbose=False)
    )
    scores = mx.sym.load("net-symbol.json").get_internals()["fc_output"]
    arrays = {"data": batch.data[0].asnumpy()} | saved_arrays("net-0000.params")
    (logs,) = run_in_mxnet(mx.sym.log_softmax(scores), arrays).values()
    loss = -2 * logs[np.arange(12), batch.label[0].asnumpy().astype(int)].mean()
    got = json.loads(
        hardy("test", "net-symbol.json", "--weights", "net-0000.params", "--data", "val.rec", "--json")
    )
    yield "the loss on ImageRecordIter's pictures", abs(got["loss"] / loss - 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="with NAME/NAME-symbol.json, NAME/NAME-0000.params and symbols/"
    )
    parser.add_argument("--hardy", type=Path, default=Path("build/hardy"))
    parser.add_argument("--only", default="", help="a part of the names of the checks")
    arguments = parser.parse_args()
    hardy, folder = program(arguments.hardy), arguments.folder.resolve()
    checks = {name: real_model(hardy, folder, name) for name in MODELS}
    checks |= {name: big_symbol(hardy, folder, name) for name in SYMBOLS}
    checks |= {
        "ResNet-20 by Module": real_training(hardy, folder),
        "small net by Module": small_training(hardy),
    }
    checks["small net on RecordIO"] = record_file(hardy)
    errors = []
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in (name for name in checks if arguments.only in name):
            for what, error in checks[name]:
                errors.append(error)
                print(f"{'ok' if error <= TOLERANCE else 'FAIL':5}{error:8.1e}  {name}: {what}", flush=True)
    return 0 if errors and all(error <= TOLERANCE for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
