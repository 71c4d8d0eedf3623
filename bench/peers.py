"""Running a network in each peer: float32, with denormals flushed where the peer has a switch for that.

Each peer is imported only when it is used, so that a process holds the threads and the memory of one alone.
"""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Step = Callable[[], Any]


@dataclass(frozen=True)
class Work:
    network: str
    shape: tuple[int, ...]
    trains: bool = False

    @property
    def title(self) -> str:
        return f"{'train' if self.trains else 'run'} {self.network}"

    @property
    def shape_text(self) -> str:
        return "x".join(map(str, self.shape))

    def sample(self) -> np.ndarray:
        return np.random.default_rng(0).standard_normal(self.shape, dtype=np.float32)

    def onnx(self, cache: Path) -> Path:
        path = cache / f"{self.title.replace(' ', '-')}-{self.shape_text}.onnx"
        if not path.exists():
            import networks

            networks.export(networks.build(self.network), self.shape, path, fold_batch_norm=not self.trains)
        return path


def onnxruntime_step(work: Work, path: Path, threads: int) -> Step:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.add_session_config_entry("session.set_denormal_as_zero", "1")
    session, x = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"]), work.sample()
    return lambda: session.run(None, {"input": x})[0]


def openvino_step(work: Work, path: Path, threads: int) -> Step:
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "CPU_DENORMALS_OPTIMIZATION": "YES",
    }
    request, x = openvino.Core().compile_model(path, "CPU", settings).create_infer_request(), work.sample()
    return lambda: request.infer([x], share_inputs=True)[0]


def ncnn_step(work: Work, path: Path, threads: int) -> Step:
    import ncnn

    folder = path.with_suffix(".ncnn")
    if not (folder / "model.ncnn.bin").exists():
        folder.mkdir(exist_ok=True)
        (folder / "model.onnx").unlink(missing_ok=True)
        (folder / "model.onnx").symlink_to(path.resolve())
        converter = [str(Path(sys.executable).with_name("pnnx")), "model.onnx", "fp16=0"]
        subprocess.run(converter, cwd=folder, check=True, capture_output=True)
    net, x = ncnn.Net(), work.sample()[0]
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.load_param(str(folder / "model.ncnn.param"))
    net.load_model(str(folder / "model.ncnn.bin"))

    def step() -> np.ndarray:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(x))
            return np.array(extractor.extract("out0")[1])[None]

    return step


def pytorch_step(work: Work, threads: int, *, channels_last: bool, device: str = "cpu") -> Step:
    """For training, the step of `hardy bench --train`: backward from the mean, then SGD with momentum."""
    import networks
    import torch

    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    model, x = networks.build(work.network).train(work.trains).to(device), torch.from_numpy(work.sample())
    if channels_last:
        layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        model, x = model.to(memory_format=layout), x.to(memory_format=layout)
    if not work.trains:
        torch.set_grad_enabled(False)
        return lambda: model(x.to(device)).cpu().numpy()
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-6, momentum=0.9)

    def step() -> np.ndarray:
        optimiser.zero_grad()
        loss = model(x.to(device)).mean()
        loss.backward()
        optimiser.step()
        return np.array(loss.item())

    return step


STEPS: dict[str, Callable[[Work, Path, int], Step]] = {
    "ONNX Runtime": onnxruntime_step,
    "OpenVINO": openvino_step,
    "PyTorch": lambda work, _, threads: pytorch_step(work, threads, channels_last=False),
    "PyTorch channels_last": lambda work, _, threads: pytorch_step(work, threads, channels_last=True),
    "ncnn": ncnn_step,
}


def names_for(work: Work) -> list[str]:
    names = [name for name in STEPS if name.startswith("PyTorch") or not work.trains]
    unfit = {"ncnn": len(work.shape) != 4, "PyTorch channels_last": len(work.shape) < 4}
    return [name for name in names if not unfit.get(name)]
