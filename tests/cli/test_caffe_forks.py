"""The layers of Caffe's forks, each beside its rule written out in NumPy."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from caffe_nets import SOLVER, draw, layer, shape_field
from conftest import hardy, refusal, report
from test_caffe import load, net, parameters, run


def outputs(*layers: str, flags: tuple[str, ...] = (), **inputs: np.ndarray) -> dict[str, np.ndarray]:
    declared = [f"Input >{name} {{{shape_field(array.shape)}}}" for name, array in inputs.items()]
    return run(net(*declared, *layers), *flags, **{name: np.float32(array) for name, array in inputs.items()})


def with_weights(**blobs: list[np.ndarray]) -> tuple[str, str]:
    np.savez("w.npz", **{f"{name}/{i}": blob for name, each in blobs.items() for i, blob in enumerate(each)})
    return "--weights", "w.npz"


def step(*layers: str, flags: tuple[str, ...] = (), **inputs: np.ndarray) -> dict[str, np.ndarray]:
    """The change of every parameter, and the gradient of each input."""
    declared = [f"Parameter >{name} {{{shape_field(array.shape)}}}" for name, array in inputs.items()]
    Path("solver.prototxt").write_text(SOLVER.replace("train.prototxt", net(*declared, *layers)))
    weights = with_weights(**{name: [array] for name, array in inputs.items()})
    start = parameters("net.prototxt", *weights)
    hardy("train", "solver.prototxt", *weights, *flags, "--save", "step.npz")
    return {name: start[name] - blob for name, blob in load("step.npz").items()}


def assert_close(got: np.ndarray, wanted: object) -> None:
    assert got.shape == np.shape(wanted)
    assert np.allclose(got, wanted, rtol=1e-4, atol=1e-5)


def suppress(boxes: np.ndarray, order: list[int], most: float, eta: float = 1, one: int = 0) -> list[int]:
    def area(box: np.ndarray) -> float:
        return float(np.maximum(box[2:] - box[:2] + one, 0).prod())

    def overlap(a: np.ndarray, b: np.ndarray) -> float:
        both = area(np.r_[np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:])])
        return both and both / (area(a) + area(b) - both)

    kept: list[int] = []
    for i in order:
        if all(overlap(boxes[i], boxes[k]) <= most for k in kept):
            kept.append(i)
            most *= eta if most > 0.5 else 1
    return kept


def test_prior_box() -> None:
    sizes = "min_size: [4.9, 8] max_size: [9, 12] aspect_ratio: [2, 0.5, 1]"
    text = f"PriorBox f,i>y {{{sizes} offset: 0.25 clip: true}}"
    got = outputs(text, f=np.zeros((2, 1, 2, 3)), i=np.zeros((2, 3, 20, 36)))["y"]
    boxes = []
    for row, column, (size, larger) in itertools.product(range(2), range(3), [(4, 9), (8, 12)]):
        centre = np.array([(column + 0.25) * 12, (row + 0.25) * 10])
        for sides in (
            [size] * 2,
            [(size * larger) ** 0.5] * 2,
            size * np.sqrt([2, 0.5]),
            size * np.sqrt([0.5, 2]),
        ):
            boxes += [
                *((centre - np.divide(sides, 2)) / [36, 20]),
                *((centre + np.divide(sides, 2)) / [36, 20]),
            ]
    assert_close(got, [[np.clip(boxes, 0, 1), np.full(len(boxes), 0.1)]])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"code_type": "CENTER_SIZE", "top_k": 9, "keep_top_k": 7, "confidence_threshold": 0.3, "clip": 1},
        {
            "code_type": "CORNER_SIZE",
            "share_location": 0,
            "background_label_id": 2,
            "variance_encoded_in_target": 1,
        },
        {"code_type": "CENTER_SIZE", "nms_threshold": 0.7, "eta": 0.9, "background_label_id": -1},
        {"confidence_threshold": 2, "keep_top_k": 5},
    ],
)
def test_detection_output(options: dict) -> None:
    count, classes, sets = 30, 3, 1 if options.get("share_location", 1) else 3
    offsets, scores = 2 * draw("offsets", (2, count, sets, 4)), np.abs(draw("scores", (2, count, classes)))
    corners, sizes = 0.3 * np.abs(draw("corners", (count, 2))), 0.5 + 0.3 * draw("sizes", (count, 2))
    priors, variances = np.c_[corners, corners + sizes], np.tile([0.1, 0.1, 0.2, 0.2], (count, 1))
    rows = []
    for image in range(2):
        found = []
        for label in sorted(set(range(classes)) - {options.get("background_label_id", 0)}):
            d = offsets[image, :, label % sets] * (1 if "variance_encoded_in_target" in options else variances)
            centres, halves = corners + sizes * (0.5 + d[:, :2]), sizes * np.exp(d[:, 2:]) / 2
            boxes = {
                "CORNER": priors + d,
                "CORNER_SIZE": priors + d * np.c_[sizes, sizes],
                "CENTER_SIZE": np.c_[centres - halves, centres + halves],
            }[options.get("code_type", "CORNER")]
            boxes = np.clip(boxes, 0, 1) if "clip" in options else boxes
            own = scores[image, :, label]
            order = [i for i in np.argsort(-own) if own[i] > options.get("confidence_threshold", -1)]
            kept = suppress(
                boxes, order[: options.get("top_k")], options.get("nms_threshold", 0.3), options.get("eta", 1)
            )
            found += [[image, label, own[i], *boxes[i]] for i in kept]
        best = sorted(found, key=lambda row: -row[2])[: options.get("keep_top_k")]
        rows += [row for row in found if row in best]

    def fields(in_nms: bool) -> str:
        return " ".join(
            f"{k}: {v}" for k, v in options.items() if (k in ("top_k", "nms_threshold", "eta")) == in_nms
        )

    text = f"DetectionOutput l,c,p>y {{num_classes: {classes} {fields(False)} nms_param {{{fields(True)}}}}}"
    got = outputs(
        text, l=offsets.reshape(2, -1), c=scores.reshape(2, -1), p=np.reshape([priors, variances], (1, 2, -1))
    )
    assert_close(got["y"], [[rows or [[image] + [-1] * 6 for image in range(2)]]])
    if "eta" in options:
        assert "layer 'y': ONNX cannot suppress boxes with an eta" in refusal(
            "convert", "net.prototxt", "net.onnx"
        )
    else:
        assert report("convert", "net.prototxt", "net.onnx")["difference"] == 0


def test_proposals() -> None:
    scores, deltas = np.abs(draw("scores", (1, 12, 4, 5))), draw("deltas", (1, 24, 4, 5))
    sides = np.array([[w * scale, h * scale] for w, h in [(23, 12), (16, 16), (11, 22)] for scale in (1, 4)])
    cells = np.array([[8 * column, 8 * row] for row in range(4) for column in range(5)])
    d = deltas[0].transpose(1, 2, 0).reshape(20, 6, 4)
    centres, halves = cells[:, None] + 8 + d[..., :2] * sides, sides * np.exp(d[..., 2:]) / 2
    boxes = np.clip(np.dstack([centres - halves, centres + halves]).reshape(-1, 4), 0, [69, 49, 69, 49])
    own = scores[0, 6:].transpose(1, 2, 0).ravel()
    order = [i for i in np.argsort(-own) if (boxes[i, 2:] - boxes[i, :2] + 1).min() >= 8]
    kept = suppress(boxes, order, 0.7, one=1)
    assert 5 < len(kept) < len(order) < len(own)
    settings = r'''param_str: "'scales': !!python/tuple [1, 4] \n'feat_stride': 8"'''
    got = outputs(
        f'Python s,d,i>rois,best {{module: "rpn.proposal_layer" layer: "ProposalLayer" {settings}}}',
        "ROIPooling s,rois>pooled roi_pooling_param {pooled_h: 2 pooled_w: 2 spatial_scale: 0.125}",
        "InnerProduct pooled>y {num_output: 3}",
        flags=("--outputs", "rois,best,y"),
        s=scores,
        d=deltas,
        i=np.array([[50, 70, 0.5]]),
    )
    assert_close(got["rois"], np.c_[np.zeros(len(kept)), boxes[kept]])
    assert_close(got["best"], own[kept, None])
    assert got["y"].shape == (len(kept), 3)
    assert report("convert", "net.prototxt", "net.onnx")["difference"] == 0


def test_position_sensitive_pooling() -> None:
    x = draw("x", (2, 18, 6, 7))
    regions = np.array(
        [[0, 0, 0, 27, 23], [1, 2.5, 6.5, 13, 9], [1, -9, 18, 4, 40], [0, 50, 3, 60, 8], [0, 9, 9, 2, 2]]
    )
    wanted = np.zeros((5, 2, 3, 3))
    for (r, region), c, down, across in itertools.product(enumerate(regions), range(2), range(3), range(3)):
        corners = np.float32(np.trunc(region[1:] + np.copysign(0.5, region[1:])))
        start, end = corners[:2] / 4, (corners[2:] + 1) / 4
        size, place = np.maximum(end - start, np.float32(0.1)) / 3, np.float32([across, down])
        low = np.maximum(np.floor(start + place * size), 0).astype(int)
        high = np.maximum(np.ceil(start + (place + 1) * size), 0).astype(int)
        cut = x[int(region[0]), (c * 3 + down) * 3 + across, low[1] : high[1], low[0] : high[0]]
        wanted[r, c, down, across] = cut.mean() if cut.size else 0
    text = "PSROIPooling x,r>y psroi_pooling_param {spatial_scale: 0.25 output_dim: 2 group_size: 3}"
    assert_close(outputs(text, x=x, r=regions)["y"], wanted)


@pytest.mark.parametrize(
    ("fields", "cut", "size"),
    [
        ("zoom_factor: 3 height: 2 width: 2", 0, (13, 19)),
        ("shrink_factor: 2 pad_beg: -1 pad_end: -1", 1, (2, 3)),
        ("height: 1 width: 9", 0, (1, 9)),
        ("shrink_factor: 4 zoom_factor: 3", 0, (4, 4)),
    ],
)
def test_interp(fields: str, cut: int, size: tuple[int, int]) -> None:
    x = draw("x", (2, 2, 5, 7))
    wanted = x[..., cut : 5 - cut, cut : 7 - cut]
    for axis, count in zip((2, 3), size, strict=True):
        places = np.linspace(0, wanted.shape[axis] - 1, count)
        wanted = np.apply_along_axis(
            lambda line, at: np.interp(at, range(len(line)), line), axis, wanted, places
        )
    assert_close(outputs(f"Interp x>y {{{fields}}}", x=x)["y"], wanted)


def normalised(x: np.ndarray, eps: float) -> np.ndarray:
    return (x - x.mean((0, 2, 3), keepdims=True)) / np.sqrt(x.var((0, 2, 3), keepdims=True) + eps)


def test_the_two_layers_named_bn() -> None:
    x, (gain, bias, mean, variance) = draw("x", (3, 2, 4, 2)), np.abs(draw("blobs", (4, 1, 2, 1, 1)))
    got = outputs(
        "BN x>psp {slope_filler {} eps: 0.1}",
        "BN x>learn {scale_filler {}}",
        "BN x>folded {bn_mode: INFERENCE}",
        flags=with_weights(psp=[gain, bias, mean, variance], learn=[gain, bias], folded=[gain, bias]),
        x=x,
    )
    assert_close(got["psp"], gain * (x - mean) / np.sqrt(variance + 0.1) + bias)
    assert_close(got["learn"], gain * normalised(x, 1e-9) + bias)
    assert_close(got["folded"], gain * x + bias)

    changes = step("BN x>a {momentum: 0.75} loss_weight: 1", "BN x>b {frozen: true} loss_weight: 1", x=x)
    assert_close(changes["a/1"].ravel(), [24, 24])
    assert_close(-changes["a/2"], x.mean((0, 2, 3), keepdims=True) / 4)
    assert_close(-changes["a/3"], x.var((0, 2, 3), keepdims=True) / 4)
    assert not any(changes[f"b/{i}"].any() for i in range(4))


def test_small_layers() -> None:
    x, y, a, gain = draw("x", (2, 6, 2, 3)), draw("y", (2, 6, 2, 3)), draw("a", (2, 6)), draw("gain", 6)
    got = outputs(
        "Axpy a,x,y>axpy",
        "ShuffleChannel x>shuffle {group: 3}",
        "Permute x>permute {order: [3, 1]}",
        "Normalize x>whole",
        "Normalize x>pixels norm_param {across_spatial: false channel_shared: false eps: 0.5}",
        "Upsample x>nearest {scale: 3}",
        "Pooling x>top,mask {kernel_size: 2 stride: 2}",
        "Upsample top,mask>unpooled {upsample_h: 2 upsample_w: 3}",
        "Pooling x>floor {kernel_size: 2 stride: 2 round_mode: FLOOR}",
        "DepthwiseConvolution x>depthwise convolution_param {num_output: 6 kernel_size: 1 bias_term: false}",
        "Dropout x>unscaled {dropout_ratio: 0.25 scale_train: false}",
        "Swish x>swish {beta: 2}",
        "Clip x>clip {min: -0.5 max: 0.25}",
        "DummyData >dummy {shape {dim: 2} data_filler {value: 3}}",
        flags=with_weights(pixels=[gain], depthwise=[gain.reshape(6, 1, 1, 1)]),
        x=x,
        y=y,
        a=a,
    )
    pooled = np.stack([x[..., :2].max((2, 3)), x[..., 2].max(2)], -1)[:, :, None]
    wanted = {
        "axpy": a[..., None, None] * x + y,
        "shuffle": x[:, [0, 2, 4, 1, 3, 5]],
        "permute": x.transpose(3, 1, 0, 2),
        "whole": x / np.sqrt((x**2).sum((1, 2, 3), keepdims=True)),
        "pixels": gain[:, None, None] * x / np.sqrt((x**2).sum(1, keepdims=True) + 0.5),
        "nearest": x.repeat(3, 2).repeat(3, 3),
        "unpooled": x * (x == pooled[..., [0, 0, 1]]),
        "floor": pooled[..., :1],
        "depthwise": gain[:, None, None] * x,
        "unscaled": 0.75 * x,
        "swish": x / (1 + np.exp(-2 * x)),
        "clip": np.clip(x, -0.5, 0.25),
        "dummy": [3, 3],
    }
    assert got.keys() == wanted.keys()
    for name, array in wanted.items():
        assert_close(got[name], array)


def test_both_versions_of_c3d_are_ordinary_layers_in_three_dimensions() -> None:
    x, flags = draw("x", (1, 2, 5, 7, 6)), with_weights(c=[draw("w", (3, 2, 2, 3, 3)), draw("b", 3)])
    conv = (
        "num_output: 3 kernel_size: 3 kernel_depth: 2 pad: 1 temporal_pad: 2 temporal_stride: 2 filter_group: 1"
    )
    pool = "kernel_size: 2 kernel_depth: 3 stride: 2 temporal_stride: 2"
    wanted = outputs(
        "Convolution x>c {num_output: 3 kernel_size: [2, 3, 3] pad: [2, 1, 1] stride: [2, 1, 1]}",
        "Pooling c>y {kernel_size: [3, 2, 2] stride: 2}",
        flags=(*flags, "--outputs", "c,y"),
        x=x,
    )
    assert wanted["y"].shape == (1, 3, 2, 4, 3)
    assert_close(wanted["y"][0, :, 1, 3, 2], wanted["c"][0, :, 2:, 6:, 4:].max((1, 2, 3)))
    newer = outputs(f"Convolution3D x>c {{{conv}}}", f"Pooling3D c>y {{{pool}}}", flags=flags, x=x)
    assert_close(newer["y"], wanted["y"])
    layers = f"""layers {{ name: "c" type: CONVOLUTION3D bottom: "x" top: "c" convolution_param {{{conv}}} }}
                 layers {{ name: "y" type: POOLING3D bottom: "c" top: "y" pooling_param {{{pool}}} }}\n"""
    video = 'layers { type: VIDEO_DATA top: "x" image_data_param { use_image: true } }\n'
    for source in ('input: "x" input_dim: [1, 2, 4, 4, 4]\n', video):
        assert_close(run(net(source, layers), *flags, x=x)["y"], wanted["y"])


def test_the_crop_of_hed_aligns_itself_when_asked() -> None:
    layers = ["Convolution x>c {num_output: 1 kernel_size: 3 pad: 35}"]
    for level in range(1, 5):
        layers.append(f"Pooling {'c' if level == 1 else f'p{level - 1}'}>p{level} {{kernel_size: 2 stride: 2}}")
        size = f"kernel_size: {2 << level} stride: {1 << level}"
        layers.append(
            f'Deconvolution p{level}>u{level} {{num_output: 1 {size} weight_filler {{type: "xavier"}}}}'
        )
    offsets = {"c": 34, "u1": 35, "u2": 36, "u3": 38, "u4": 42}
    layers += [f"Crop {name},x>{name}.cut" for name in offsets]
    wanted = ",".join(f"{name},{name}.cut" for name in offsets)
    flags = (*with_weights(c=[draw("w", (1, 1, 3, 3))]), "--outputs", wanted)
    plain = outputs(*layers, flags=flags, x=draw("x", (1, 1, 21, 30)))
    aligned = outputs(*layers, flags=(*flags, "--fork", "hed"), x=draw("x", (1, 1, 21, 30)))
    for name, offset in offsets.items():
        assert np.array_equal(plain[f"{name}.cut"], plain[name][..., :21, :30])
        assert np.array_equal(
            aligned[f"{name}.cut"], plain[name][..., offset : offset + 21, offset : offset + 30]
        )
    assert hardy("info", "net.prototxt").stderr.count("--fork hed") == 1
    assert hardy("info", "net.prototxt", "--fork", "hed").stderr == ""


def test_the_loss_of_hed_balances_its_classes() -> None:
    x, targets = draw("x", (2, 1, 4, 5)), np.float32(draw("t", (2, 1, 4, 5)) > 0.5)
    share = targets.mean((1, 2, 3), keepdims=True)
    terms = np.where(targets, 1 - share, share) * (np.log1p(np.exp(x)) - targets * x)
    got = outputs("SigmoidCrossEntropyLoss x,t>y", flags=("--fork", "hed"), x=x, t=targets)
    assert_close(got["y"], terms.sum() / 2)


def test_the_weighted_softmax_loss_of_3d_caffe() -> None:
    x, labels, weights = (
        draw("x", (2, 2, 2, 3, 2)),
        draw("l", (2, 1, 2, 3, 2)) > 0,
        2 + draw("w", (2, 1, 2, 3, 2)),
    )
    total = (weights * (np.log(np.exp(x).sum(1, keepdims=True)) - np.where(labels, x[:, 1:], x[:, :1]))).sum()
    got = outputs(
        "SoftmaxWithLoss x,l,w>a",
        "SoftmaxWithLoss x,l,w>b loss_param {normalize: false}",
        x=x,
        l=labels,
        w=weights,
    )
    assert_close(got["a"], total / np.floor(weights).sum())
    assert_close(got["b"], total / 2)


def test_the_dice_layer_of_vnet() -> None:
    fore, labels = np.abs(draw("p", (3, 1, 20))), np.abs(draw("l", (3, 1, 20)))
    fore[2], labels[2] = 0.5, 0
    chosen, truth, p = fore > 0.5, labels > 0.5, np.hstack([1 - fore, fore])
    both, either = (chosen & truth).sum(2, keepdims=True), (1 * chosen + truth).sum(2, keepdims=True)
    text = layer('Python p,l>y {module: "pyLayer" layer: "DiceLoss"} loss_weight: 3')
    assert_close(outputs(text, p=p, l=labels)["y"], [(2 * both / (either + 1e-5)).sum()])
    pull = 2 * (truth * either - 2 * fore * both) / np.maximum(either, 1) ** 2
    assert_close(step(text, p=p, l=labels)["p/0"], np.hstack([pull, -pull]))
