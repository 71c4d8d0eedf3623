"""Cortex's networks as data, and what their layers and losses compute, in plain NumPy and float64."""

import math

import numpy as np


def window(kind, kernel, pad, stride, **keys):
    sizes = {"kernel-height": kernel[0], "kernel-width": kernel[1], "pad-y": pad[0], "pad-x": pad[1]}
    return {"type": kind, **sizes, "stride-y": stride[0], "stride-x": stride[1], **keys}


def windows(node, x, rounds):
    """N x C x rows x columns x kernel height x kernel width, with NaN in the padding."""
    for axis, side, letter in ((2, "height", "y"), (3, "width", "x")):
        kernel, pad, stride = node[f"kernel-{side}"], node[f"pad-{letter}"], node[f"stride-{letter}"]
        count = rounds((x.shape[axis] + 2 * pad - kernel) / stride) + 1
        x = np.pad(
            x,
            [(pad, kernel + pad + stride) if i == axis else (0, 0) for i in range(x.ndim)],
            constant_values=np.nan,
        )
        x = np.stack([x.take(np.arange(count) * stride + tap, axis) for tap in range(kernel)], -1)
    return x


def pool(node, x):
    taps = windows(node, x, math.floor if node.get("dimension-op") == "floor" else math.ceil)
    real = (~np.isnan(taps)).sum((4, 5))
    if node.get("pool-op", "max") == "max":
        return np.where(real > 0, np.nan_to_num(taps, nan=-np.inf).max((4, 5)), 0)
    return np.nansum(taps, (4, 5)) / (
        taps[0, 0, 0, 0].size if node["pool-op"] == "avg" else np.maximum(real, 1)
    )


def flat(x):
    return x.reshape(len(x), 1, 1, -1)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def yolo(node, x, labels):
    anchors, grid = np.array(node["anchors"]), np.array([node["grid-x"], node["grid-y"]])
    x, labels = (a.reshape(len(a), grid.prod(), len(anchors), -1) for a in (x, labels))
    sides = np.sqrt(np.exp(x[..., 2:4]) * anchors / grid)
    boxes = np.concatenate([sigmoid(x[..., :2]), sides, sigmoid(x[..., 4:5]), softmax(x[..., 5:], -1)], -1)
    low = np.maximum(*(a[..., :2] - a[..., 2:4] / 2 for a in (boxes, labels)))
    high = np.minimum(*(a[..., :2] + a[..., 2:4] / 2 for a in (boxes, labels)))
    shared = np.maximum(high - low, 0).prod(-1)
    overlap = shared / (sides.prod(-1) + labels[..., 2:4].prod(-1) - shared)
    answers = (overlap == overlap.max(-1, keepdims=True)) & (overlap > 0)
    rest = x.shape[-1] - 5
    weights = np.where(answers[..., None], [5] * 5 + [1] * rest, [0] * 4 + [0.5] + [0] * rest)
    return (weights * (boxes - labels) ** 2).sum() / len(x)


class Network:
    """A saved network. Parameters that it lacks are drawn when they are first needed."""

    def __init__(self, saved, seed=0):
        self.saved, self.random = saved, np.random.default_rng(seed)
        self.graph = saved["compute-graph"]
        self.nodes, self.statistics = self.graph["nodes"], {}

    @classmethod
    def of(cls, shape, *layers, seed=0):
        """shape is C x H x W. Unless they say, layers follow each other, and the last is :label."""
        size = dict(zip(("channels", "height", "width"), shape, strict=True))
        graph = {"nodes": {"data": {"type": "input"}}, "edges": [], "buffers": {}, "streams": {"data": size}}
        network = cls({"compute-graph": graph}, seed)
        for number, layer in enumerate(layers, 1):
            network.add({"id": "label" if number == len(layers) else f"layer-{number}", **layer})
        network.run(np.ones((1, *shape)))
        return network

    def add(self, node):
        self.graph["edges"] += [[parent, node["id"]] for parent in node.get("parents", list(self.nodes)[-1:])]
        self.nodes[node["id"]] = node

    def add_loss(self, kind, judged, argument=None, **keys):
        output = {"node-id": judged, "argument": argument}
        node = {"type": kind, "id": f"loss-{len(self.nodes)}", "parents": [judged], "output": output}
        self.add({**node, "labels": {"stream": "label"}, **keys})

    def buffers(self):
        return {name: np.array(entry["buffer"]) for name, entry in self.graph["buffers"].items()}

    def parameter(self, node, key, *shape, low=-1.0):
        name = node.setdefault(key, {}).setdefault("buffer-id", f"{node['id']}-{key}-1")
        if name not in self.graph["buffers"]:
            values = self.random.uniform(low, 1, shape) / math.sqrt(math.prod(shape[1:]))
            values = values.astype(np.float32).astype(float)
            self.graph["buffers"][name] = {"buffer": values.ravel() if shape[0] == 1 else values}
        return np.reshape(self.graph["buffers"][name]["buffer"], shape)

    def normalise(self, node, x, training):
        y = x if node.get("mode") == "spatial" else x.reshape(len(x), -1, 1, 1)
        keys = {"scale": -1, "bias": -1, "means": -1, "variances": 0.2}
        scale, bias, mean, variance = (self.parameter(node, k, y.shape[1], low=v) for k, v in keys.items())
        if training:
            self.statistics[node["means"]["buffer-id"]] = 0.1 * mean + 0.9 * y.mean((0, 2, 3))
            self.statistics[node["variances"]["buffer-id"]] = 0.1 * variance + 0.9 * y.var((0, 2, 3), ddof=1)
            mean, variance = y.mean((0, 2, 3)), y.var((0, 2, 3))
        y = (y.transpose(0, 2, 3, 1) - mean) / np.sqrt(variance + 1e-4) * scale + bias
        return y.transpose(0, 3, 1, 2).reshape(x.shape)

    def layer(self, node, inputs, training):
        x = inputs[0]
        channels, size = x.shape[1], x[0].size
        match node["type"]:
            case "linear":
                weights = self.parameter(node, "weights", node["output-size"], size)
                return flat(x) @ weights.T + self.parameter(node, "bias", len(weights))
            case "convolutional":
                taps = np.nan_to_num(windows(node, x, math.floor)).transpose(0, 2, 3, 1, 4, 5)
                taps = taps.reshape(*taps.shape[:3], -1)
                weights = self.parameter(node, "weights", node["num-kernels"], taps.shape[-1])
                return (taps @ weights.T + self.parameter(node, "bias", len(weights))).transpose(0, 3, 1, 2)
            case "max-pooling":
                return pool(node, x)
            case "batch-normalization":
                return self.normalise(node, x, training)
            case "local-response-normalization":
                near = abs(np.subtract.outer(range(channels), range(channels))) <= node["n"] // 2
                return x / (2 + node["alpha"] / node["n"] * np.einsum("cd,ndhw->nchw", near, x * x)) ** 0.75
            case "prelu":
                slopes = self.parameter(node, "neg-scale", size if channels == 1 else channels)
                return np.where(x > 0, x, x * slopes.reshape(x.shape[1:] if channels == 1 else (-1, 1, 1)))
            case "softmax":
                run = node.get("output-channels", 1)
                run = run if run > 1 else size if channels == 1 else None
                return softmax(x.reshape(-1, run) if run else x, 1).reshape(x.shape)
            case "concatenate":
                return np.concatenate([flat(y) for y in inputs], -1)
            case "join":
                if len({y.shape for y in inputs}) > 1:
                    size = max(y[0].size for y in inputs)
                    inputs = [np.pad(flat(y), [(0, 0)] * 3 + [(0, size - y[0].size)]) for y in inputs]
                return (np.prod if node.get("operation") == "*" else np.sum)(inputs, 0)
        selu = 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(np.minimum(x, 0)))
        plain = {"relu": np.maximum(x, 0), "tanh": np.tanh(x), "logistic": sigmoid(x), "swish": x * sigmoid(x)}
        return {**plain, "selu": selu, "dropout": x, "split": x}[node["type"]]

    def run(self, x, training=False):
        """Each layer's output, as N x C x H x W."""
        size = self.graph["streams"]["data"]
        values = {"data": x.astype(float).reshape(-1, size["channels"], size["height"], size["width"])}
        for name in dict.fromkeys(child for _, child in self.graph["edges"]):
            if "output" not in self.nodes[name]:
                inputs = [values[parent] for parent, child in self.graph["edges"] if child == name]
                values[name] = self.layer(self.nodes[name], inputs, training)
        return values

    def loss(self, x, labels, training):
        """In training, the function whose gradient Cortex descends; else the value that it reports."""
        values, total = self.run(x, training), 0
        for node in (node for node in self.nodes.values() if "output" in node):
            judged, key = node["output"]["node-id"], node["output"].get("argument")
            y = self.buffers()[self.nodes[judged][key]["buffer-id"]].reshape(1, -1) if key else values[judged]
            y, count = y.reshape(len(y), -1), len(x) if training else len(y)
            if node["type"] == "center-loss":
                y = y - labels @ self.parameter(node, "centers", labels.shape[1], y.shape[1])
            term = {
                "mse-loss": lambda y=y: ((y - labels) ** 2).mean(),
                "softmax-loss": lambda y=y: -np.log((y * labels).sum(1)).mean(),
                "yolo2": lambda y=y, node=node: yolo(node, y, labels),
                "l1-regularization": lambda y=y, count=count: abs(y).sum() / count,
            }.get(
                node["type"],
                lambda y=y, count=count: (np.linalg.norm(y, axis=1) ** (1 + training)).sum() / 2 / count,
            )
            usual = {"center-loss": 0.1, "l1-regularization": 0.001, "l2-regularization": 0.001}
            total += node.get("lambda", usual.get(node["type"], 1)) * term()
        return total


def random_layer(random, network, shape):
    def pair(low, high):
        return random.integers(low, np.add(high, 1), 2)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    kernel = pair(1, np.minimum(shape[1:], 3))
    geometry = kernel, pair(0, kernel - 1), pair(1, 3)
    names = list(network.nodes)
    parents = [names[-1], pick(*names)][:: pick(1, -1)]
    rounding = {"pool-op": pick("max", "avg", "avg-exc-pad"), "dimension-op": pick("ceil", "floor")}
    return pick(
        window("convolutional", *geometry, **{"num-kernels": pick(1, 2, 5)}),
        window("convolutional", *geometry, **{"num-kernels": 3}),
        window("max-pooling", *geometry, **rounding),
        window("max-pooling", *geometry, **rounding),
        {"type": "linear", "output-size": pick(1, 4, 7)},
        {"type": pick("relu", "tanh", "logistic", "swish", "selu", "split")},
        {"type": "prelu"},
        {"type": "dropout", "distribution": pick("bernoulli", "gaussian"), "probability": 1, "variance": 0},
        {"type": "batch-normalization", "mode": pick("elementwise", "spatial")},
        {"type": "local-response-normalization", "n": pick(3, 5), "alpha": 0.7},
        {"type": "concatenate", "parents": parents},
        {"type": "join", "operation": pick("+", "*"), "parents": parents},
    )


def random_network(seed):
    """Some layers, and then three classes; with a batch of samples."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(6, random.choice([1, 3]), *random.integers(1, 9, 2))).astype(np.float32)
    network, name = Network.of(x.shape[1:], seed=seed), "data"
    for number in range(6):
        layer = random_layer(random, network, network.run(x)[name].shape[1:])
        network.add({"id": (name := f"layer-{number}"), **layer})
    network.add({"id": "scores", "type": "linear", "output-size": 3})
    network.add({"id": "label", "type": "softmax"})
    network.run(x)
    return network, x
