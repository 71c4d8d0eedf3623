"""Seeds beyond the committed corpus, made from the tables of the other tests, and words for libFuzzer."""

import contextlib
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ONNX_SUITE = Path("/usr/share/libonnx-testdata/data/node")
LARGEST = 6000

sys.path.insert(0, str(ROOT / "tests" / "cli"))
import caffe_nets  # noqa: E402
import mxnet_nets  # noqa: E402

# Where the words are that each target's files hold.
SOURCES = {
    "prototext": "formats/caffe/messages.def formats/protobuf/*",
    "caffe": "formats/caffe/*",
    "onnx": "formats/onnx/* ops/*.c",
    "symbol": "formats/mxnet/*",
    "cortex": "formats/cortex/* formats/nippy/*",
    "layers": "formats/layers/* train/settings.c",
    "npy": "formats/npy/*",
    "csv": "formats/csv/* data/table.c formats/text/labels.c",
    "checkpoint": "train/*.c",
    "metaimage": "formats/volume/*",
    "gexf": "formats/gexf/* sim/lpu_* sim/models.h sim/wiring.c",
    "selector": "sim/selector.c",
    "log": "doctor/log/*",
    "yaml": "formats/yaml/* tasks/detect/settings.c tasks/detect/backbones.c",
    "coco": "tasks/detect/coco.c tasks/detect/results.c",
    "voc": "tasks/detect/voc.c",
}


def dictionary(target: str) -> str:
    """The short strings in the reader's source, so that no list of words goes stale."""
    words = {"-1", "2147483648", "9223372036854775807", "1e308", "nan", r"\x0a--next--\x0a", r"\xef\xbb\xbf"}
    for pattern in SOURCES.get(target, "").split():
        for path in (ROOT / "src").glob(pattern):
            text = re.sub(r"#include.*", "", path.read_text())
            words.update(re.findall(r'(?<=[\s({,=\\])"([^"\\%\n]{1,40})\\?"', text))
            if path.suffix == ".def":
                words.update(re.findall(r"\d, (\w+),", text))
    return "".join(f'"{word}"\n' for word in sorted(words) if word.isascii())


def prototxts() -> Iterator[str]:
    for name in re.findall(r"(?m)^\w+", caffe_nets.TABLE.read_text()):
        nets = caffe_nets.Nets(name.__eq__)
        shapes = {each.name: caffe_nets.shape_field(each.values.shape) for each in nets.inputs}
        inputs = "".join(caffe_nets.layer(f"Input >{blob} {{{shape}}}") for blob, shape in shapes.items())
        yield (inputs + nets.layers).replace(f"{name}.", "")


def symbols(scratch: Path) -> Iterator[str]:
    for case in mxnet_nets.read_cases():
        symbol = mxnet_nets.Symbol()
        case.name = "n"
        heads = case.add_to(symbol)
        for node in symbol.nodes:
            if node["name"] in case.arrays:
                node["attrs"]["__shape__"] = str(case.arrays[node["name"]].shape)
        yield Path(symbol.save(str(scratch), *heads)).read_text()


def logs() -> list[str]:
    return re.split(r"(?m)^===.*\n", (ROOT / "tests" / "doctor" / "logs.txt").read_text())[1:]


def make(corpora: Path, hardy: Path) -> None:
    """Fills a folder for each target. Each model that Hardy can convert is also a seed for ONNX."""
    made = {"caffe": list(prototxts()), "symbol": list(symbols(corpora / "scratch")), "log": logs()}
    made["prototext"] = made["caffe"]
    for target in (*made, "onnx"):
        (corpora / target).mkdir(exist_ok=True)
    for target, texts in made.items():
        for number, text in enumerate(texts):
            path = corpora / target / f"seed-{number}"
            path.write_text(text)
            if target in ("caffe", "symbol"):
                copy = corpora / "onnx" / f"{target}-{number}.onnx"
                subprocess.run([hardy, "convert", path, copy], capture_output=True, timeout=60, check=False)
    for model in ONNX_SUITE.glob("*/model.onnx"):
        shutil.copy(model, corpora / "onnx" / model.parent.name)
    for path in (corpora / "onnx").iterdir():
        if path.stat().st_size > LARGEST:
            path.unlink()
    with contextlib.suppress(FileNotFoundError):
        (corpora / "scratch").unlink()
