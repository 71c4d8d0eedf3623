"""Every reader of text, against the ways in which people save a file."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from circuits import write_gexf
from conftest import PROGRAM, hardy, network, report, write_png
from mxnet_nets import Symbol

LEAKY = {"model": "LeakyIAF", "spiking": True, "V": -0.03, "Vr": -0.067, "Vt": -0.025, "R": 1.5, "C": 0.002}
BOX = {"image_id": 1, "category_id": 1, "bbox": [9, 9, 51, 41]}
COCO = {
    "images": [{"id": 1, "file_name": "../é 1.png"}],
    "categories": [{"id": 1, "name": "café"}],
    "annotations": [BOX, {**BOX, "bbox": [70, 9, 20, 20], "iscrowd": 1}],
}
VOC = """<?xml version="1.0" encoding="UTF-8"?>
<annotation><object><name>café</name>
<bndbox><xmin>10.5</xmin><ymin>10</ymin><xmax>60</xmax><ymax>50.25</ymax></bndbox></object></annotation>
"""
HEADER = """NDims = 3
DimSize = 2 2 2
ElementSpacing = 0.625 1.5 2
ElementType = MET_UCHAR
ElementDataFile = é 1.raw
"""
PROTOTXT = """# café
layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 dim: 3 } } }
layer { name: "y" type: "Power" bottom: "x" top: "y" power_param { scale: 0.5 } }
"""
SETTINGS = "# café\nTRAIN:\n  SCALES: [[-1, 200]]\n  VALID_RANGES: [[-1, 300.5]]\n"


def output(*line):
    hardy(*line, "--out", "out.npz")
    return {name: values.tolist() for name, values in np.load("out.npz").items()}


def run_on_table(path):
    return output("run", network("three.json", [3], "flatten"), "--input", path)


def run_model(path):
    return output("run", path, "--input", "row.npy")


def name_classes(path):
    return report("run", network("three.json", [3], "flatten"), "--input", "row.npy", "--labels", path)["top"]


def first_batch(layer, data="data"):
    Path("data.prototxt").write_text(f"""layer {{ name: "in" top: "{data}" {layer} }}
        layer {{ name: "gain" type: "Scale" bottom: "{data}" top: "x" scale_param {{ num_axes: 0 }} }}
        layer {{ name: "sum" type: "Reduction" bottom: "x" top: "sum" }}""")
    np.savez("gain.npz", **{"gain/0": np.float32(1)})
    return report("test", "-model", "data.prototxt", "-weights", "gain.npz", "-iterations", 1)["outputs"]


def list_pictures(path):
    return first_batch(f'top: "label" type: "ImageData" image_data_param {{ source: "{path}" batch_size: 2 }}')


def list_arrays(path):
    if not Path("é 1.h5").exists():  # a recording is an HDF5 file of plain arrays
        hardy("sim", "--lpu", "a.gexf", "--dt", 1e-4, "--steps", 2, "--record", "V", "--out", "r.h5")
        Path("r_V.h5").rename("é 1.h5")
    return first_batch(f'type: "HDF5Data" hdf5_data_param {{ source: "{path}" batch_size: 2 }}', "array")


def simulate(lpu="a.gexf", pattern="wires.csv"):
    line = ["--lpu", f"a={lpu}", "--lpu", "b.gexf", "--pattern", pattern, "--record", "V"]
    return output("sim", *line, "--dt", 1e-4, "--steps", 30)


def score(data):
    return report("detect", "test", "--data", data, "--detections", "found.json")["classes"]


def cut_chips(path):
    return report("detect", "chips", "é 1", "--data", "voc", "--cfg", path, "--out", "chips.svg")["chips"]


def prepare_scan(path):
    model = network("scan.json", [1, 2, 2, 2], {"type": "conv", "channels": 2, "kernel": 1})
    return output("segment", "prepare", model, path, "--spacing", 0.5)


class Reader(NamedTuple):
    path: str
    read: object
    variants: str  # beyond those of all text


READERS = {
    "table": Reader("é d/t.csv", run_on_table, "semicolons tabs german title empty_cells upper extension"),
    "labels": Reader("é d/labels.txt", name_classes, "quoted extension"),
    "indexed labels": Reader("é d/labels.csv", name_classes, "semicolons tabs title header empty_cells cells"),
    "pictures": Reader("é d/list.txt", list_pictures, "columns german_columns quoted_paths empty_cells"),
    "arrays": Reader("é d/arrays.txt", list_arrays, ""),
    "pattern": Reader(
        "é d/p.csv", lambda path: simulate(pattern=path), "semicolons tabs title empty_cells cells"
    ),
    "gexf": Reader("é d/a.gexf", simulate, "commas tags titles extension"),
    "network": Reader("é d/net.json", run_model, "extension"),
    "symbol": Reader("é d/net-symbol.json", run_model, "extension"),
    "prototxt": Reader("é d/net.prototxt", run_model, "extension"),
    "coco": Reader("é d/coco.json", score, "keys extension"),
    "voc": Reader("voc/Annotations/é 1.xml", lambda _: score("voc"), "commas tags extension"),
    "voc list": Reader("voc/ImageSets/Main/test.txt", lambda _: score("voc"), "extension folder"),
    "yaml": Reader("é d/s.yml", cut_chips, "lower extension"),
    "metaimage": Reader("é d/scan.mhd", prepare_scan, "commas upper lower extension"),
}
ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"]
EDITS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "empty_rows": lambda text: text.replace("\n", " \n\n"),
    "no_last_end": lambda text: text.rstrip("\n"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "german": lambda text: text.replace(",", ";").replace(".", ","),
    "commas": lambda text: re.sub(r'(?<!version=")(?<!net/)\b(\d+)\.(\d)', r"\1,\2", text),
    "title": lambda text: "Stand vom Mai,\n\n" + text,
    "header": lambda text: "Index,Name\n" + text,
    "empty_cells": lambda text: text.replace("\n", "\n,\n"),
    "quoted": lambda text: re.sub(r"(.+)", r'"\1"', text),
    "cells": lambda text: re.sub(r"(.+),(.+)", r'"\1","\2",', text),
    "columns": lambda text: text.replace(".png ", ".png,"),
    "german_columns": lambda text: text.replace(".png ", ".png;"),
    "quoted_paths": lambda text: re.sub(r"(.+png) ", r'"\1", ', text),
    "upper": lambda text: text.upper().replace("É", "é"),
    "lower": str.lower,
    "tags": lambda text: re.sub(r"</?\w+", lambda tag: tag[0].upper(), text),
    "titles": lambda text: re.sub(r'(?<=title=")\w\w+', lambda title: title[0].upper(), text),
    "keys": lambda text: re.sub(r'"\w+":', lambda key: key[0].title(), text),
}
MOVES = {
    "extension": lambda path: path.with_suffix(path.suffix.upper()),
    "folder": lambda path: Path(str(path).lower()),
}


@pytest.fixture(autouse=True)
def clean_files(scratch):
    for folder in "é d", "voc/Annotations", "voc/ImageSets/Main":
        Path(folder).mkdir(parents=True)
    for path, level in ("é 1.png", 1), ("é 2.png", 2), ("voc/JPEGImages/é 1.png", 3):
        write_png(path, np.full((80, 100, 3), level))
    np.save("row.npy", np.float32([[1, -6, 3]]))
    Path("é d/é 1.raw").write_bytes(bytes(range(8)))
    write_gexf("b.gexf", {i: {"model": "port_in_spk", "selector": f"/b/in/{i}"} for i in range(2)})
    cells = {i: {**LEAKY, "V": -0.02 - i / 8, "public": True, "selector": f"/a/out/{i}"} for i in range(2)}
    circuit = Path(write_gexf("a.gexf", cells)).read_text()
    symbol = Symbol()
    symbol.save("s.json", symbol.add("LeakyReLU", "y", symbol.variable("data"), slope=0.5))
    texts = {
        "table": "größe,b,c\n1.5,2,-3.25\n4,0.125,6\n7,8,9.5\n",
        "labels": "café\nbig dog, hound\n20 km/h\n",
        "indexed labels": "0,café\n1,big dog\n2,bee\n",
        "pictures": "é 1.png 3\né 2.png 4\n",
        "arrays": "é 1.h5\n",
        "pattern": "from,to\n/a/out/0,/b/in/1\n/a/out/1,/b/in/0\n",
        "gexf": '<?xml version="1.0" encoding="utf-8"?>\n<!-- café -->\n' + circuit,
        "network": '{"comment": "café", "input": [3],\n"layers": [{"type": "leaky_relu", "alpha": 0.5}]}\n',
        "symbol": json.dumps(json.loads(Path("s.json").read_text()), indent=1),
        "prototxt": PROTOTXT,
        "coco": json.dumps(COCO, indent=1, ensure_ascii=False),
        "voc": VOC,
        "voc list": "é 1\n",
        "yaml": SETTINGS,
        "metaimage": HEADER,
    }
    for name, text in texts.items():
        Path(READERS[name].path).write_text(text, "utf-8")
    Path("voc/ImageSets/Main/train.txt").write_text(texts["voc list"], "utf-8")
    Path("voc/Annotations/unlisted.xml").write_text(VOC, "utf-8")
    write_png("voc/JPEGImages/unlisted.png", np.zeros((80, 100, 3)))
    Path("wires.csv").write_text(texts["pattern"])
    Path("found.json").write_text(json.dumps([{**BOX, "score": 0.5}]))


def save_as(variant, path, text):
    if variant in MOVES:
        shutil.rmtree("voc/ImageSets") if variant == "folder" else path.unlink()
        path = MOVES[variant](path)
        path.parent.mkdir(parents=True, exist_ok=True)
    elif variant in EDITS:
        assert EDITS[variant](text) != text or variant == "no_last_end"
        text = EDITS[variant](text)
    mark = "\ufeff" * (variant == "utf-16-be")
    path.write_bytes((mark + text).encode(variant if variant in ENCODINGS else "utf-8"))
    return path


@pytest.mark.parametrize("name", READERS)
def test_each_variant_gives_the_clean_result(name):
    reader = READERS[name]
    text, clean = Path(reader.path).read_text("utf-8"), reader.read(reader.path)
    assert clean
    for variant in [*ENCODINGS, "crlf", "cr", "empty_rows", "no_last_end", *reader.variants.split()]:
        if (name, variant) != ("gexf", "cp1252"):
            path = save_as(variant, Path(reader.path), text)
            assert reader.read(path) == clean, variant
            os.renames(path, reader.path)


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("labels", b"caf", b"Classes\ncaf", "names 4 classes"),
        ("pictures", b"\xc3\xa9 1", b"file label\n\xc3\xa9 1", "list.txt:1: 'label' is no label"),
        ("pattern", b"from,to", b"to,from", "line 1: .* in that order"),
        ("gexf", b"\xc3\xa9", b"\xe9", "line 2: .* save it as UTF-8"),
        ("gexf", b'"1.5"', b'"1,500"', "'R' is '1,500', .* decimal point"),
        ("network", b"0.5", b"0,5", "line 2, column"),
        ("network", b"layers", b"Layers", "did you mean 'layers'"),
        ("symbol", b'"0.5"', b'"0,5"', "0,5"),
        ("prototxt", b"0.5", b"0,5", "net.prototxt:3:.*decimal point"),
        ("prototxt", b"scale", b"Scale", "net.prototxt:3:.*did you mean 'scale'"),
        ("yaml", b"TRAIN:", b"TRAIN:\n  lr: 0,01", 'TRAIN.lr is "0,01"'),
        ("metaimage", b"1.5", b"1,500", "ElementSpacing .* decimal points"),
        ("metaimage", b"0.625 1.5 2", b"1,1,2", "ElementSpacing .* spaces between"),
    ],
)
def test_what_is_ambiguous_or_against_the_format_is_named(name, old, new, words):
    path = Path(READERS[name].path)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(AssertionError, match=words):  # the program's failure, with its message
        READERS[name].read(path)


HOST = """
import ctypes, locale, sys
locale.setlocale(locale.LC_NUMERIC, "de_DE")
assert locale.str(0.5) == "0,5"
hardy, volume, error = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_void_p()
hardy.hd_error_message.restype = ctypes.c_char_p
assert hardy.hd_volume_load(b"scan.mha", ctypes.byref(volume), None) == 0
assert hardy.hd_volume_save(volume, b"again.mhd", None) == 0
assert hardy.hd_volume_load(b"bad.mha", ctypes.byref(volume), ctypes.byref(error)) != 0
print(hardy.hd_error_message(error).decode(), locale.str(0.5))
"""


@pytest.mark.skipif(not shutil.which("localedef"), reason="needs glibc's localedef")
def test_a_german_locale_changes_no_number(monkeypatch):
    clean = {
        name: READERS[name].read(READERS[name].path) for name in ("table", "prototxt", "gexf", "metaimage")
    }
    Path("map").write_text("<escape_char> /\nCHARMAP\n<U0000>..<U007F> /x00\nEND CHARMAP\n")
    Path("rules").write_text('LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n')
    subprocess.run(
        ["localedef", "-c", "-f", "./map", "-i", "./rules", "./de_DE"], capture_output=True, check=False
    )
    monkeypatch.setenv("LOCPATH", str(Path.cwd()))
    monkeypatch.setenv("LC_NUMERIC", "de_DE")
    monkeypatch.delenv("LC_ALL", raising=False)
    assert {name: READERS[name].read(READERS[name].path) for name in clean} == clean

    library = PROGRAM.with_name("libhardy.so")
    if not library.exists() or re.search(rb"__[at]san_init", library.read_bytes()):
        pytest.skip("Python cannot load this build's library")
    scan = HEADER.replace("é 1.raw", "LOCAL") + "12345678"
    Path("scan.mha").write_text(scan)
    Path("bad.mha").write_text(scan.replace("2 2 2", "2 2.5 2"))
    said = subprocess.check_output([sys.executable, "-c", HOST, library], text=True)
    assert "DimSize holds 2.5;" in said and said.endswith(" 0,5\n")
    assert "ElementSpacing = 0.625 1.5 2\n" in Path("again.mhd").read_text()
