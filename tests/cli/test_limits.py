"""Small files that ask for too much are refused, with the flag that raises the limit, and take no memory."""

import gzip
import io
import json
import re
import resource
import struct
import subprocess
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from circuits import write_gexf
from conftest import PROGRAM, hardy, network, refusal, report, write_png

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
        (gzipped_in_pieces, "unpacked=8M", "unpacked=64M"),
        (zipped, "unpacked=1M", "unpacked=8M"),
        (picture, "pixels=1599", "pixels=1600"),
        (nested_layers, "nesting=100", "nesting=151"),
        (nested_prototxt, "nesting=100", "nesting=151"),
        (repeats, "nodes=900", "nodes=1k"),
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
    def field(tag, body):
        body = body.encode() if isinstance(body, str) else body
        assert len(body) < 128
        return (
            (bytes([tag << 3 | 2]) if tag < 16 else bytes([tag << 3 & 127 | 130, tag >> 4]))
            + bytes([len(body)])
            + body
        )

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
        (volume_bomb, "unpacked"),
        (nippy_bomb, "unpacked"),
        (nested_nippy, "nesting"),
        (nested_yaml, "nesting"),
        (lambda: selector("(" * 100_000), "nesting"),
        (aliases, "nodes"),
        (doubling_functions, "nodes"),
        (lambda: recurrent(1_000_000), "nodes"),
        (lambda: repeats(10_000), "nodes"),
        (lambda: selector("/b[0:100000][0:100000]"), "ports"),
        (lambda: weights(2_000_000_000), "memory"),
    ],
)
def test_past_a_default_nothing_is_allocated(make, limit):
    done = capped(*make())
    assert done.returncode == 1
    assert re.search(rf"\(the limit is \d+.*--limit {limit}=N", done.stderr), done.stderr[-500:]


def test_a_vast_stride_needs_no_vast_plan():
    layer = {"type": "conv_transpose", "channels": 1, "kernel": 2, "stride": 256}
    assert capped("info", network("up.json", [3, 2, 3, 2], layer)).returncode == 0


def test_memory_that_is_released_is_counted_no_longer():
    hardy("train", "net.json", "--data=data.npz", "--epochs=20", "--no-plots", "--limit=memory=1M")


@pytest.mark.parametrize("text", ["nesting", "nesting=", "nesting=0", "nesting=2X", "depth=5", "nesting=1001"])
def test_a_wrong_limit_is_wrong_usage(text):
    assert "--limit" in refusal("info", "net.json", "--limit", text, status=2)


def test_limits_may_be_listed():
    assert json.loads(hardy("info", "net.json", "--limit=nesting=5,memory=1g", "--json").stdout)["parameters"]
