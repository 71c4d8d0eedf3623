"""Small files that ask for too much are refused, with the flag that raises the limit, and take no memory."""

import gzip
import io
import json
import re
import resource
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from circuits import write_gexf
from conftest import PROGRAM, hardy, network, refusal, report, write_png
from protobuf import field

MIB = 1 << 20


def capped(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (100 * MIB, 100 * MIB))

    is_sanitized = b"__asan_init" in PROGRAM.read_bytes()  # and so needs terabytes of addresses
    command = [PROGRAM, *arguments, "--threads=1", "--device=cpu"]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=None if is_sanitized else cap)


def zeros_npy(size):
    file = io.BytesIO()
    np.save(file, np.zeros((size // 144, 1, 6, 6), np.float32))
    return file.getvalue()


def as_input(name, contents):
    Path(name).write_bytes(contents)
    return "run", network("relu.json", [1, 6, 6], "relu"), "--input", name


def gzipped():
    return as_input("x.npy.gz", gzip.compress(zeros_npy(8 * MIB)))


def gzipped_in_pieces():
    whole = zeros_npy(8 * MIB)
    return as_input("x.npy.gz", gzip.compress(whole[:-4]) + gzip.compress(whole[-4:]))


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("input.npy", zeros_npy(8 * MIB))
    return as_input("x.npz", file.getvalue())


def picture():
    write_png("a.png", np.zeros((40, 40, 3)))
    return "run", "net.json", "--input", "a.png"


def nested_layers():
    layer = "relu"
    for _ in range(150):
        layer = {"type": "residual", "layers": [layer]}
    return "info", network("deep.json", [2], layer)


def nested_prototxt():
    Path("deep.prototxt").write_text(
        "input: 'x' input_shape { dim: 1 } layer { type: 'ReLU' bottom: 'x' top: 'y' }"
        + "layer { type: 'Later' include { stage: 'never' }"
        + "a {" * 150
        + "}" * 151
    )
    return "info", "deep.prototxt"


def repeats(times=30):
    inner = {"type": "repeat", "times": times, "layers": ["relu"]}
    return "info", network("long.json", [2], {"type": "repeat", "times": times, "layers": [inner]})


def weights(units=1000):
    return "info", network("wide.json", [1000], {"type": "linear", "units": units})


def recurrent(steps=100):
    Path("lstm.prototxt").write_text(
        f"input: ['x', 'c'] input_shape {{ dim: [{steps}, 1, 2] }} input_shape {{ dim: [{steps}, 1] }}"
        "layer { type: 'LSTM' bottom: ['x', 'c'] top: 'h' recurrent_param { num_output: 2 } }"
    )
    return "info", "lstm.prototxt"


def delay():
    neuron = {"model": "LeakyIAF", "spiking": True, "V": 0.0, "Vr": 0.0, "Vt": 1.0, "R": 1.0, "C": 1.0}
    synapse = {"model": "power_gpot_gpot", "threshold": 0.0, "slope": 1.0, "power": 1.0, "saturation": 1.0}
    graded = {"model": "MorrisLecar", "spiking": False, "initV": 0.0, "initn": 0.0, "offset": 0.0, "phi": 0.0}
    graded |= {"V1": 0.0, "V2": 1.0, "V3": 0.0, "V4": 1.0}
    write_gexf("a.gexf", {0: graded, 1: neuron}, [(0, 1, synapse | {"delay": 1e4, "reverse": 0.0})])
    return "sim", "--lpu=a.gexf", "--dt=1e-4", "--steps=1"


def selector(text="/b[0:40][0:40],/b/in"):
    source = {"model": "LeakyIAF", "spiking": True, "public": True, "selector": "/a/out"}
    write_gexf("a.gexf", {0: source | {"V": 0.0, "Vr": 0.0, "Vt": 1.0, "R": 1.0, "C": 1.0}})
    ports = [f"/b/{i}/{j}" for i in range(40) for j in range(40)] + ["/b/in"]
    write_gexf("b.gexf", {i: {"model": "port_in_spk", "selector": port} for i, port in enumerate(ports)})
    Path("wires.csv").write_text(f'/a/out,"{text}"\n')
    return "sim", "--lpu=a=a.gexf", "--lpu=b=b.gexf", "--pattern=wires.csv", "--dt=1e-4", "--steps=1"


@pytest.mark.parametrize(
    ("make", "low", "high"),
    [
        (gzipped, "unpacked=1M", "unpacked=8M"),
        (gzipped_in_pieces, "unpacked=1M", "unpacked=8M"),
        (zipped, "unpacked=1M", "unpacked=8M"),
        (picture, "pixels=1599", "pixels=1600"),
        (nested_layers, "nesting=100", "nesting=151"),
        (nested_prototxt, "nesting=100", "nesting=151"),
        (repeats, "nodes=14k", "nodes=15k"),
        (recurrent, "nodes=2000", "nodes=3000"),
        (delay, "memory=500K", "memory=100M"),
        (weights, "memory=3M", "memory=1G"),
        (selector, "ports=1600", "ports=1601"),
    ],
)
def test_the_flag_moves_each_limit(make, low, high):
    arguments = *make(), "--threads=1", "--device=cpu"
    assert f"--limit {low.split('=')[0]}=N" in refusal(*arguments, "--limit", low)
    report(*arguments, "--limit", high)


def deflated_zeros(mebibytes):
    """After a full flush the same block can follow itself."""
    packer = zlib.compressobj(9, wbits=-15)
    return (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)) * mebibytes + packer.flush()


def gzip_bomb(told=3 << 30):
    return as_input("x.gz", b"\x1f\x8b\x08" + bytes(7) + deflated_zeros(3072) + struct.pack("<2I", 0, told))


def lying_gzip_bomb():
    return gzip_bomb(told=1)


def gzip_bomb_that_tells_less_than_the_limit():
    return gzip_bomb(told=1023 * MIB)


def gzip_bomb_in_pieces():
    return as_input("x.gz", gzip.compress(bytes(16 * MIB)) * 100)


def volume_bomb():
    head = (
        b"NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nCompressedData = True\nElementDataFile = LOCAL\n"
    )
    Path("scan.mha").write_bytes(head + b"\x78\x9c" + deflated_zeros(3072))
    net = network("scan.json", [1, 2, 2, 2], {"type": "conv", "channels": 2, "kernel": 1})
    return "segment", "run", net, "scan.mha", "--out=mask.mha"


def nippy_bomb():
    Path("net.nippy").write_bytes(b"NPY\x0b" + struct.pack(">I", 2000 * MIB) + bytes(100))
    return "info", "net.nippy"


def nested_nippy():
    Path("net.nippy").write_bytes(b"NPY\0" + b"\x6e\x01" * 100_000 + b"\x03")
    return "info", "net.nippy"


def with_settings(text):
    Path("settings.yml").write_text(text)
    return "detect", "run", "--cfg=settings.yml", "--weights=data.npz", "a.png"


def aliases():
    levels = (f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 10)}]\n" for i in range(10))
    return with_settings("a0: &a0 x\n" + "".join(levels))


def nested_yaml():
    return with_settings("[" * 1_000_000)


def doubling_functions():
    def call(level):
        return field(1, "x") + field(2, "y") + field(4, f"f{level}" if level else "Relu")

    functions = (field(25, field(1, f"f{level + 1}") + field(7, call(level)) * 2) for level in range(40))
    graph = field(1, call(40)) + field(12, field(1, "y"))
    Path("net.onnx").write_bytes(b"\x08\x08" + field(7, graph) + field(8, b"\x10\x11") + b"".join(functions))
    return "info", "net.onnx"


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (gzip_bomb, "unpacked"),
        (lying_gzip_bomb, "unpacked"),
        (gzip_bomb_that_tells_less_than_the_limit, "unpacked"),
        (gzip_bomb_in_pieces, "unpacked"),
        (volume_bomb, "unpacked"),
        (nippy_bomb, "unpacked"),
        (nested_nippy, "nesting"),
        (nested_yaml, "nesting"),
        (lambda: selector("(" * 100_000), "nesting"),
        (aliases, "nodes"),
        (doubling_functions, "nodes"),
        (lambda: recurrent(1_000_000), "nodes"),
        (lambda: repeats(10_000), "nodes"),
        (lambda: repeats(130), "nodes"),
        (lambda: selector("/b[0:100000][0:100000]"), "ports"),
        (lambda: weights(2_000_000_000), "memory"),
    ],
)
def test_past_a_default_nothing_is_allocated(make, limit):
    done = capped(*make())
    assert done.returncode == 1
    assert re.search(rf"\(the limit is \d+.*--limit {limit}=N", done.stderr), done.stderr[-500:]


# Each of these declares 80 tensors of 16 MiB.
WIDTH, MANY = 2048, range(80)


def many_in_json():
    return "info", network("many.json", [WIDTH], *({"type": "linear", "units": WIDTH} for _ in MANY))


def many_in_caffe():
    product = f"inner_product_param {{ num_output: {WIDTH} weight_filler {{ type: 'gaussian' }} }}"
    layers = (f"layer {{ name: 'l{i}' type: 'InnerProduct' bottom: 'x' top: 'l{i}' {product} }}" for i in MANY)
    Path("many.prototxt").write_text(f"input: 'x' input_shape {{ dim: [1, {WIDTH}] }}" + "".join(layers))
    return "info", "many.prototxt"


def many_in_mxnet():
    nodes = [{"op": "null", "name": "data", "attrs": {"__shape__": f"(1, {WIDTH})"}, "inputs": []}]
    product = {"op": "FullyConnected", "attrs": {"num_hidden": str(WIDTH), "no_bias": "True"}}
    for i in MANY:
        nodes.append({"op": "null", "name": f"l{i}_weight", "inputs": []})
        nodes.append(product | {"name": f"l{i}", "inputs": [[2 * i, 0], [2 * i + 1, 0]]})
    Path("many-symbol.json").write_text(json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0]]}))
    return "info", "many-symbol.json"


def many_in_cortex():
    def freeze(value):
        if isinstance(value, str):
            return bytes([106, len(value)]) + value.encode()
        if isinstance(value, int):
            return struct.pack(">Bi", 42, value)
        is_map = isinstance(value, dict)
        items = [each for pair in value.items() for each in pair] if is_map else value
        return struct.pack(">Bi", 30 if is_map else 21, len(value)) + b"".join(map(freeze, items))

    nodes = {f"v{i}": {"type": "linear" if i else "input", "output-size": WIDTH} for i in MANY}
    streams = {"v0": {"channels": 1, "height": 1, "width": WIDTH}}
    graph = {"nodes": nodes, "edges": [[f"v{i - 1}", f"v{i}"] for i in MANY[1:]], "streams": streams}
    Path("many.nippy").write_bytes(b"NPY\0" + freeze({"compute-graph": graph}))
    return "info", "many.nippy"


def onnx_with(tensors):
    graph = b"".join(tensors) + field(12, field(1, "w0"))
    Path("many.onnx").write_bytes(field(1, 8) + field(7, graph) + field(8, field(2, 17)))
    return "info", "many.onnx"


def many_external():
    with Path("data").open("wb") as data:
        data.truncate(16 * MIB)
    tensor = (
        field(1, WIDTH) * 2 + field(2, 1) + field(13, field(1, "location") + field(2, "data")) + field(14, 1)
    )
    return onnx_with(field(5, tensor + field(8, f"w{i}")) for i in MANY)


def many_sparse():
    rest = field(2, field(1, 0) + field(2, 7)) + field(3, WIDTH) * 2
    return onnx_with(field(15, field(1, field(1, 0) + field(2, 1) + field(8, f"w{i}")) + rest) for i in MANY)


@pytest.mark.skipif(b"__asan_init" in PROGRAM.read_bytes(), reason="the sanitizer touches what is reserved")
@pytest.mark.parametrize(
    "make", [many_in_json, many_in_caffe, many_in_mxnet, many_in_cortex, many_external, many_sparse]
)
def test_tensors_that_only_together_pass_the_limit_are_never_touched(make):
    """A small launcher keeps this process's own memory out of the peak."""
    launcher = (
        "import os, sys; _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0);"
        "print(os.waitstatus_to_exitcode(status), usage.ru_maxrss)"
    )
    command = [sys.executable, "-Sc", launcher, PROGRAM, *make(), "--device=cpu", "--limit=memory=1G"]
    done = subprocess.run(command, capture_output=True, text=True)
    status, kibibytes = map(int, done.stdout.split())
    assert status == 1 and "--limit memory=N" in done.stderr
    assert kibibytes < 400 << 10  # where all pages are huge, one of each tensor is touched


def test_an_archive_is_refused_for_the_sum_of_its_arrays():
    np.savez_compressed("many.npz", *(np.zeros(MIB, np.uint8) for _ in range(8)))
    assert "9 MiB more are needed" in refusal("run", "net.json", "--input=many.npz", "--limit=memory=4M")


def test_a_vast_stride_needs_no_vast_plan():
    layer = {"type": "conv_transpose", "channels": 1, "kernel": 2, "stride": 256}
    assert capped("info", network("up.json", [3, 2, 3, 2], layer)).returncode == 0


def test_a_vast_kernel_on_one_pixel_is_not_multiplied_by_its_padding():
    path = network("vast.json", [1, 1, 1], {"type": "conv_transpose", "channels": 1, "kernel": 100})
    rows = report("bench", path, "--runs", 1, "--profile")["profile"]
    assert [row["kernel"] for row in rows if row["operator"] == "ConvTranspose"] == ["reference"]


def test_memory_that_is_released_is_counted_no_longer():
    hardy("train", "net.json", "--data=data.npz", "--epochs=20", "--no-plots", "--limit=memory=1M")


@pytest.mark.parametrize("text", ["nesting", "nesting=", "nesting=0", "nesting=2X", "depth=5", "nesting=1001"])
def test_a_wrong_limit_is_wrong_usage(text):
    assert "--limit" in refusal("info", "net.json", "--limit", text, status=2)


def test_limits_may_be_listed():
    assert json.loads(hardy("info", "net.json", "--limit=nesting=5,memory=1g", "--json").stdout)["parameters"]
