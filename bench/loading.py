"""Times each reader on a file of the usual size and on one ten times as large, by CPU time and peak memory.

A model is also planned and run once, and does next to no arithmetic. It fails if a cost grows over 25-fold.
"""

import argparse
import json
import os
import resource
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

WORST_GROWTH = 25
LEAST_SECONDS, LEAST_MEBIBYTES = 0.02, 4  # below these, a ratio is noise
MOST_SECONDS = 30
LAYERS = 2000

Maker = Callable[[int], str]
CASES: dict[str, tuple[int, Maker]] = {}


def case(usual: int) -> Callable[[Maker], Maker]:
    """The function writes the files, and gives the program's arguments."""

    def register(maker: Maker) -> Maker:
        CASES[maker.__name__] = usual, maker
        return maker

    return register


def write(name: str, contents: str | bytes) -> str:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


def running(name: str, contents: str | bytes) -> str:
    return f"run {write(name, contents)} --input x.npy --out y.npz"


def hardy(arguments: str) -> tuple[float, float]:
    """CPU seconds and peak mebibytes. A small launcher keeps this process's own memory out of the peak."""
    command = ["/usr/bin/time", "-o", "cost", "-f", "%U %S %M", os.environ["HARDY"], *arguments.split()]
    done = subprocess.run(
        [*command, "--threads=1", "--device=cpu"],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS)),
    )
    if done.returncode != 0:
        sys.exit(f"hardy {arguments}: {done.stderr[-500:]}{Path('cost').read_text()}")
    user, system, peak = map(float, Path("cost").read_text().split())
    return user + system, peak / 1024


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(tag << 3 | 2) + varint(len(data)) + data


def node(op: str, output: str, *inputs: str) -> bytes:
    return b"".join(field(1, name) for name in inputs) + field(2, output) + field(4, op)


def onnx(nodes: list[bytes], outputs: list[str], weights: int = 0, more: bytes = b"") -> str:
    port = field(2, field(1, field(1, 1) + field(2, field(1, field(1, 1)) + field(1, field(1, 2)))))
    weight = field(1, 2) * 2 + field(2, 1) + field(9, bytes(16))
    graph = [field(1, each) for each in nodes] + [field(5, weight + field(8, f"w{i}")) for i in range(weights)]
    graph += [field(11, field(1, "v0") + port)] + [field(12, field(1, name) + port) for name in outputs]
    return running("net.onnx", field(1, 8) + field(7, b"".join(graph)) + field(8, field(2, 17)) + more)


@case(LAYERS)
def onnx_chain(n: int) -> str:
    return onnx([node("MatMul", f"v{i + 1}", f"v{i}", f"w{i}") for i in range(n)], [f"v{n}"], n)


@case(LAYERS)
def onnx_backwards(n: int) -> str:
    return onnx([node("Relu", f"v{i + 1}", f"v{i}") for i in reversed(range(n))], [f"v{n}"])


@case(LAYERS)
def onnx_outputs(n: int) -> str:
    return onnx([node("Relu", f"v{i + 1}", "v0") for i in range(n)], [f"v{i + 1}" for i in range(n)])


@case(LAYERS)
def onnx_functions(n: int) -> str:
    body = field(4, "a") + field(5, "b") + field(7, node("Relu", "b", "a"))
    functions = b"".join(field(25, field(1, f"f{i}") + body) for i in range(n))
    return onnx([node(f"f{i}", f"v{i + 1}", f"v{i}") for i in range(n)], [f"v{n}"], more=functions)


@case(LAYERS)
def onnx_metadata(n: int) -> str:
    entries = b"".join(field(14, field(1, f"key{i}") + field(2, "value")) for i in range(n))
    return onnx([node("Relu", "v1", "v0")], ["v1"], more=entries)


def prototxt(n: int, layer: str) -> str:
    layers = "".join(f"layer {{ {layer.format(i=i, j=i + 1)} }}\n" for i in range(n))
    arguments = running("net.prototxt", "input: 'v0' input_shape { dim: [1, 2] }\n" + layers)
    blob = field(7, field(7, field(1, 2) * 2) + field(5, bytes(16)))
    weights = write("net.caffemodel", b"".join(field(100, field(1, f"l{i}") + blob) for i in range(n)))
    return f"{arguments} --weights {weights}" if "Product" in layer else arguments


@case(LAYERS)
def caffe_chain(n: int) -> str:
    links = "name: 'l{i}' bottom: 'v{i}' top: 'v{j}' param {{ name: 'p{i}' }}"
    return prototxt(n, "type: 'InnerProduct' inner_product_param {{ num_output: 2 bias_term: false }}" + links)


@case(LAYERS)
def caffe_in_place(n: int) -> str:
    return prototxt(n, "name: 'same' type: 'ReLU' bottom: 'v0' top: 'v0'")


@case(LAYERS)
def caffe_outputs(n: int) -> str:
    return prototxt(n, "name: 'l{i}' type: 'ReLU' bottom: 'v0' top: 'v{j}'")


def symbol(nodes: list[tuple[str, str, list[int]]], heads: list[int]) -> str:
    attrs = {"FullyConnected": {"num_hidden": "2", "no_bias": "True"}}
    listed = [
        {"op": op, "name": name, "attrs": attrs.get(op, {}), "inputs": [[i, 0] for i in inputs]}
        for op, name, inputs in [("null", "data", []), *nodes]
    ]
    return running("net-symbol.json", json.dumps({"nodes": listed, "heads": [[i, 0] for i in heads]}))


@case(2 * LAYERS)
def mxnet_inputs(n: int) -> str:
    nodes: list[dict[str, Any]] = [
        {"op": "null", "name": f"data{i}", "attrs": {"__shape__": "(1, 2)"}, "inputs": []} for i in range(n)
    ]
    nodes.append(
        {"op": "add_n", "name": "sum", "attrs": {"num_args": str(n)}, "inputs": [[i, 0] for i in range(n)]}
    )
    return "bench --runs 1 " + write("net-symbol.json", json.dumps({"nodes": nodes, "heads": [[n, 0]]}))


@case(LAYERS)
def mxnet_chain(n: int) -> str:
    pairs = [[("null", f"l{i}_weight", []), ("FullyConnected", f"l{i}", [2 * i, 2 * i + 1])] for i in range(n)]
    array = struct.pack("<IiI2q3i", 0xF993FAC9, 0, 2, 2, 2, 1, 0, 0) + bytes(16)
    names = b"".join(struct.pack("<Q", len(s)) + s.encode() for s in (f"arg:l{i}_weight" for i in range(n)))
    write("net.params", struct.pack("<3Q", 0x112, 0, n) + array * n + struct.pack("<Q", n) + names)
    return symbol([each for pair in pairs for each in pair], [2 * n]) + " --weights net.params"


@case(LAYERS)
def mxnet_outputs(n: int) -> str:
    return symbol([("relu", f"l{i}", [0]) for i in range(n)], list(range(1, n + 1)))


def nippy(value: Any) -> bytes:
    if isinstance(value, str):
        return bytes([106, len(value)]) + value.encode()
    if isinstance(value, int):
        return struct.pack(">Bi", 42, value)
    items = [each for pair in value.items() for each in pair] if isinstance(value, dict) else value
    return struct.pack(">Bi", 30 if isinstance(value, dict) else 21, len(value)) + b"".join(map(nippy, items))


@case(LAYERS)
def cortex_chain(n: int) -> str:
    nodes = {f"v{i}": {"type": "linear" if i else "input", "output-size": 2} for i in range(n + 1)}
    streams = {"v0": {"channels": 1, "height": 1, "width": 2}}
    graph = {"nodes": nodes, "edges": [[f"v{i}", f"v{i + 1}"] for i in range(n)], "streams": streams}
    return running("net.nippy", b"NPY\0" + nippy({"compute-graph": graph}))


@case(LAYERS)
def json_chain(n: int) -> str:
    return running("net.json", json.dumps({"input": [2], "layers": [{"type": "linear", "units": 2}] * n}))


@case(LAYERS)
def npz_weights(n: int) -> str:
    hardy(f"convert {json_chain(n).split()[1]} weights.npz")
    return f"{json_chain(n)} --weights weights.npz"


def small_net(*shape: int) -> str:
    return write("small.json", json.dumps({"input": shape, "layers": [{"type": "linear", "units": 2}]}))


@case(LAYERS // 10)
def checkpoint(n: int) -> str:
    np.savez("data.npz", x=np.ones((2, 2), np.float32), y=[0, 1])
    training = f"train {json_chain(n).split()[1]} --data data.npz --no-plots --epochs 9"
    hardy(f"{training} --steps 1 --checkpoint state.npz")
    return f"{training} --steps 2 --resume state.npz"


@case(LAYERS)
def training_chain(n: int) -> str:
    np.savez("data.npz", x=np.ones((2, 2), np.float32), y=[0, 1])
    return f"train {json_chain(n).split()[1]} --data data.npz --no-plots --steps 1"


@case(LAYERS // 2)
def training_blocks(n: int) -> str:
    """Buffers of several sizes, of which some live long and some hardly at all."""
    np.savez("data.npz", x=np.ones((32, 2), np.float32), y=[0, 1] * 16)
    blocks = [
        {
            "type": "residual",
            "layers": [{"type": "linear", "units": 2 + i % 7}, "tanh", {"type": "linear", "units": 2}],
        }
        for i in range(n)
    ]
    net = write("net.json", json.dumps({"input": [2], "layers": blocks}))
    return f"train {net} --data data.npz --no-plots --steps 1"


def table(rows: int, columns: int) -> str:
    head = "".join(f"c{i}," for i in range(columns)) + "kind\n"
    text = head + ("1.5," * columns + "a\n" + "2.5," * columns + "b\n") * (rows // 2)
    return f"test {small_net(columns)} --data {write('table.csv', text)}"


@case(50_000)
def csv_rows(n: int) -> str:
    return table(n, 8)


@case(10_000)
def csv_columns(n: int) -> str:
    return table(20, n)


@case(20_000)
def class_names(n: int) -> str:
    net = write("wide.json", json.dumps({"input": [2], "layers": [{"type": "linear", "units": n}]}))
    return f"run {net} --input x.npy --labels " + write("names.txt", "".join(f"{i} n{i}\n" for i in range(n)))


@case(10_000)
def idx(n: int) -> str:
    write("idx/train-images-idx3-ubyte", struct.pack(">4I", 0x803, n, 28, 28) + bytes(n * 784))
    write("idx/train-labels-idx1-ubyte", struct.pack(">2I", 0x801, n) + b"\0\1" * (n // 2))
    return f"test {small_net(1, 28, 28)} --data idx"


def png() -> bytes:
    chunks = [b"IHDR" + struct.pack(">2I5B", 8, 8, 8, 0, 0, 0, 0), b"IDAT" + zlib.compress(bytes(72)), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@case(5_000)
def recordio(n: int) -> str:
    bodies = (struct.pack("<If2Q", 0, label, 0, 0) + png() for label in (0, 1))
    pair = b"".join(struct.pack("<2I", 0xCED7230A, len(b)) + b + bytes(-len(b) % 4) for b in bodies)
    return f"test {small_net(1, 8, 8)} --data {write('train.rec', pair * (n // 2))}"


@case(10_000)
def lmdb(n: int) -> str:
    pictures = write("list.txt", f"{write('a.png', png())} 0\n" * n)
    hardy(f"convert_imageset ./ {pictures} db{n}")
    return f"compute_image_mean db{n} mean.binaryproto"


def circuit(name: str, nodes: list[dict[str, object]], synapse: dict[str, object], synapses: int) -> str:
    def item(kind: str, head: str, values: dict[str, object]) -> str:
        cells = "".join(f'<attvalue for="{key}" value="{value}"/>' for key, value in values.items())
        return f"<{kind} {head}><attvalues>{cells}</attvalues></{kind}>\n"

    text = '<gexf><graph defaultedgetype="directed">'
    for kind, values in (("node", nodes[0]), ("edge", synapse)):
        types = {key: {bool: "boolean", str: "string"}.get(type(v), "double") for key, v in values.items()}
        declared = "".join(
            f'<attribute id="{key}" title="{key}" type="{name}"/>' for key, name in types.items()
        )
        text += f'<attributes class="{kind}">{declared}</attributes>'
    text += "<nodes>" + "".join(item("node", f'id="{i}"', node) for i, node in enumerate(nodes)) + "</nodes>"
    text += "<edges>" + "".join(item("edge", f'source="{i}" target="0"', synapse) for i in range(synapses))
    return f"--lpu {name}={write(f'{name}.gexf', text + '</edges></graph></gexf>')}"


NEURON = {"model": "LeakyIAF", "spiking": True, "V": 0, "Vr": 0, "Vt": 1, "R": 1, "C": 1}


@case(5_000)
def gexf(n: int) -> str:
    synapse = {"model": "AlphaSynapse", "ar": 1, "ad": 2, "gmax": 1, "reverse": 0, "conductance": True}
    neurons = [NEURON | {"selector": f"/a/{i}"} for i in range(n)]
    return f"sim {circuit('a', neurons, synapse, n)} --dt 1e-4 --steps 2"


def wired(n: int, pattern: str) -> str:
    sources = circuit("a", [NEURON | {"public": True, "selector": f"/a/out/{i}"} for i in range(n)], {}, 0)
    targets = circuit("b", [{"model": "port_in_spk", "selector": f"/b/in/{i}"} for i in range(n)], {}, 0)
    return f"sim {sources} {targets} --pattern {write('wires.csv', pattern)} --dt 1e-4 --steps 2"


@case(5_000)
def pattern_rows(n: int) -> str:
    return wired(n, "".join(f"/a/out[{i}],/b/in[{i}]\n" for i in range(n)))


@case(5_000)
def selector_list(n: int) -> str:
    return wired(n, '"' + ",".join(f"/a/out/{i}" for i in range(n)) + f'",/b/in[0:{n}]\n')


@case(5_000)
def selector_open(n: int) -> str:
    return wired(n, "/a/out/*,/b/in[:]\n")


@case(5_000)
def yaml(n: int) -> str:
    keys = "".join(f"  key{i}: &a{i} [{i}, x]\n  again{i}: *a{i}\n" for i in range(n))
    return f"{coco(10)} --cfg {write('settings.yml', 'others:' + chr(10) + keys)}"


def annotated(files: int, objects: int) -> str:
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox>"
    folder = f"voc{files}x{objects}"
    for i in range(files):
        write(f"{folder}/JPEGImages/{i}.png", png())
        boxes = "".join(f"<object><name>c{k % 20}</name>{box}</object>" for k in range(objects))
        write(f"{folder}/Annotations/{i}.xml", f"<annotation>{boxes}</annotation>")
    return f"detect test --data {folder} --detections {write('found.json', '[]')}"


@case(2_000)
def voc_files(n: int) -> str:
    return annotated(n, 3)


@case(20_000)
def voc_objects(n: int) -> str:
    return annotated(1, n)


def volume(keys: str, slices: int) -> str:
    layout = f"NDims = 3\nDimSize = 64 64 {slices}\nElementType = MET_UCHAR\nCompressedData = True\n"
    voxels = np.random.default_rng(0).integers(0, 16, 64 * 64 * slices, np.uint8).tobytes()
    scan = write("scan.mha", f"{layout}{keys}ElementDataFile = LOCAL\n".encode() + zlib.compress(voxels, 1))
    layers = [{"type": "conv", "channels": 2, "kernel": 1}]
    net = write("scan.json", json.dumps({"input": [1, 32, 32, 32], "layers": layers}))
    return f"segment run {net} {scan} --out mask.mha"


@case(250)
def mha_slices(n: int) -> str:
    return volume("", n)


@case(5_000)
def mha_keys(n: int) -> str:
    return volume("".join(f"Key{i} = {i}\n" for i in range(n)), 2)


@case(50_000)
def log(n: int) -> str:
    lines = "".join(f"src/f{i}.cu:{i}: error: no CUDA thing named x{i}\n" for i in range(n))
    return f"doctor --log {write('build.log', lines)}"


@case(20_000)
def coco(n: int) -> str:
    images = [
        {"id": i, "file_name": write(f"p/{i}.png", png()), "width": 8, "height": 8} for i in range(n // 10)
    ]
    boxes = [
        {"id": i, "image_id": i // 10, "category_id": 1, "bbox": [1, 1, 4, 4], "score": 1} for i in range(n)
    ]
    whole = {"images": images, "categories": [{"id": 1, "name": "cell"}], "annotations": boxes}
    write("found.json", json.dumps(boxes))
    return f"detect test --data {write('./instances_val.json', json.dumps(whole))} --detections found.json"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"by default, all: {', '.join(CASES)}")
    parser.add_argument("--hardy", type=Path, default=Path("build/hardy"))
    options = parser.parse_args()
    os.environ["HARDY"] = str(options.hardy.resolve())
    worst = 0.0
    print(
        f"{'file':16}{'items':>8}{'seconds':>9}{'at 10x':>8}{'growth':>8}{'MiB':>7}{'at 10x':>8}{'growth':>8}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        np.save("x.npy", np.ones((1, 2), np.float32))
        for name in options.cases or CASES:
            usual, maker = CASES[name]
            (seconds, peak), (more_seconds, more_peak) = (hardy(maker(n)) for n in (usual, 10 * usual))
            growths = more_seconds / max(seconds, LEAST_SECONDS), more_peak / max(peak, LEAST_MEBIBYTES)
            worst = max(worst, *growths)
            print(
                f"{name:16}{usual:8}{seconds:9.2f}{more_seconds:8.2f}{growths[0]:8.1f}"
                f"{peak:7.0f}{more_peak:8.0f}{growths[1]:8.1f}",
                flush=True,
            )
    return int(worst > WORST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
