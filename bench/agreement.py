"""Checks Hardy's results on real networks against ONNX Runtime and PyTorch. Fails if any is out of bounds."""

import argparse
import gzip
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import networks
import numpy as np
import onnxruntime
import program
import rounding
import skimage.data
import torch
import torchvision
import transformers
from checks import Check, within
from PIL import Image


def run_onnxruntime(path: Path, x: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return np.asarray(session.run(None, {"input": x})[0])


def read_idx(path: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


def fashion(options: argparse.Namespace, folder: Path) -> Iterator[Check]:
    model = folder / "fashion.onnx"
    program.hardy(
        options, "train", networks.FASHION_JSON, "--data", options.fashion, "--epochs", 3, "--save", model
    )
    ours = program.hardy(options, "test", model, "--data", options.fashion)["accuracy"]
    images = read_idx(options.fashion / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28) / np.float32(
        255
    )
    labels = read_idx(options.fashion / "t10k-labels-idx1-ubyte.gz", 8)
    theirs = float(np.mean(run_onnxruntime(model, images).argmax(1) == labels))
    yield Check("Fashion network, test accuracy after 3 epochs", f"{ours:.2%} (at least 91%)", ours >= 0.91)
    yield Check(
        "The saved model in ONNX Runtime", f"{theirs:.2%} (the same)", abs(ours - theirs) < 0.5 / len(labels)
    )


def pretrained_resnet50(options: argparse.Namespace, folder: Path) -> Iterator[Check]:
    network = transformers.AutoModelForImageClassification.from_pretrained(
        "microsoft/resnet-50", return_dict=False
    )
    model = networks.export(network, (1, 3, 224, 224), options.cache / "microsoft-resnet-50.onnx")
    photo, labels = folder / "cat.png", folder / "labels.txt"
    Image.fromarray(skimage.data.chelsea()).save(photo)
    labels.write_text("".join(f"{network.config.id2label[i]}\n" for i in range(1000)), encoding="utf-8")
    answer = program.hardy(
        options, "run", model, "--input", photo, "--imagenet", "--top", 5, "--labels", labels
    )
    label = answer["top"][0][0]["name"]
    yield Check("microsoft/resnet-50 on a photo of a tabby cat", label, "cat" in label)

    prepare = torchvision.models.ResNet50_Weights.IMAGENET1K_V1.transforms()
    x = prepare(Image.open(photo))[None].numpy()
    np.save(folder / "x.npy", x)
    program.hardy(options, "run", model, "--input", folder / "x.npy", "--out", folder / "y.npz")
    want = run_onnxruntime(model, x)
    error = np.abs(np.load(folder / "y.npz")["output"] - want).max() / np.abs(want).max()
    yield within("Its logits against ONNX Runtime's, relative to the largest", error, 1e-4)


def training_resnet18(options: argparse.Namespace, folder: Path) -> Iterator[Check]:
    """The data is a single batch, so that the two shuffles cannot differ."""
    batch, steps, rate = 8, 10, 0.001
    network = networks.build("resnet18")
    model = networks.export(network, (1, 3, 224, 224), folder / "resnet18.onnx", fold_batch_norm=False)
    x, y = torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,))
    np.savez(folder / "batch.npz", x=x.numpy(), y=y.numpy())
    ours = program.hardy(
        options,
        "train",
        model,
        "--data",
        folder / "batch.npz",
        "--batch",
        batch,
        "--steps",
        steps,
        "--optimizer",
        "sgd",
        "--lr",
        rate,
        "--momentum",
        0.9,
        "--save",
        folder / "trained.npz",
    )["losses"]
    optimiser = torch.optim.SGD(network.train().parameters(), lr=rate, momentum=0.9)
    theirs = []
    for _ in range(steps):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(x), y)
        loss.backward()
        optimiser.step()
        theirs.append(loss.item())
    yield within(f"ResNet-18's first loss against PyTorch's {theirs[0]:.4f}", abs(ours[0] - theirs[0]), 1e-4)
    yield within(f"Its tenth against PyTorch's {theirs[9]:.4f}, relative", abs(ours[9] / theirs[9] - 1), 0.02)


def against_onnxruntime(
    what: str, model: Path, inputs: dict[str, np.ndarray], options: argparse.Namespace, folder: Path
) -> Check:
    np.savez(folder / "x.npz", allow_pickle=False, **inputs)
    program.hardy(options, "run", model, "--input", folder / "x.npz", "--out", folder / "y.npz")
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    (want,), got = session.run(None, inputs), np.load(folder / "y.npz")["output"]
    largest = np.abs(want).max()
    (other,) = session.run(None, {name: np.flip(x, -1).copy() for name, x in inputs.items()})
    if got.shape != want.shape or not np.abs(other - want).max() > 0.01 * largest:
        return Check(what, "a wrong shape, or a result that hardly depends on the input", False)
    return within(f"{what} against ONNX Runtime", np.abs(got - want).max() / largest, 1e-4)


def torchvision_models(options: argparse.Namespace, folder: Path) -> Iterator[Check]:
    prepare = torchvision.models.ResNet50_Weights.IMAGENET1K_V1.transforms()
    x = prepare(Image.fromarray(skimage.data.chelsea()))[None].numpy()
    for name in ("densenet121", "squeezenet1_1", "resnext50_32x4d", "mobilenet_v3_large", "vit_b_16"):
        model = options.cache / f"agreement-{name}.onnx"
        if not model.exists():
            networks.export(networks.enliven(networks.build(name)), x.shape, model)
        yield against_onnxruntime(name, model, {"input": x}, options, folder)


class HiddenStates(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(name)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        states: torch.Tensor = self.encoder(input_ids, attention_mask=attention_mask).last_hidden_state
        return states


def distilbert(options: argparse.Namespace, folder: Path) -> Iterator[Check]:
    """It is exported for one batch size and length, and run with others."""
    name, model = "distilbert/distilbert-base-uncased", options.cache / "distilbert-base-uncased.onnx"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    keys = ("input_ids", "attention_mask")
    texts = ["A cat.", "The quick brown fox jumps over the lazy dog, twice.", "Padding must not matter."]
    if not model.exists():
        example = tokenizer(texts[::2], padding=True, return_tensors="pt")
        networks.export_with(
            HiddenStates(name),
            {key: example[key] for key in keys},
            model,
            output_names=["output"],
            dynamic_axes={key: {0: "batch", 1: "length"} for key in (*keys, "output")},
        )
    tokens = tokenizer(texts, padding=True, return_tensors="np")
    yield against_onnxruntime(name, model, {key: tokens[key] for key in keys}, options, folder)


def main() -> int:
    every = (
        fashion,
        pretrained_resnet50,
        training_resnet18,
        torchvision_models,
        distilbert,
        rounding.single_layers,
        rounding.thread_counts,
    )
    suites = {suite.__name__: suite for suite in every}
    parser = program.parser(__doc__)
    parser.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--only", choices=suites, action="append")
    options = parser.parse_args()
    print("| Check | Measured | |\n|---|---|---|")
    failed = False
    for name in options.only or suites:
        with tempfile.TemporaryDirectory() as folder:
            for check in suites[name](options, Path(folder)):
                print(f"| {check.what} | {check.measured} | {'ok' if check.passed else 'FAILED'} |", flush=True)
                failed |= not check.passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
