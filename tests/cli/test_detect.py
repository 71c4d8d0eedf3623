import json
import shutil
import signal
import subprocess
from html import escape
from pathlib import Path

import numpy as np
import pytest
from conftest import PROGRAM, hardy, refusal, report, write_png

NAMES = ["Red <b>", "green"]
# One scale, at which the pictures keep their size.
PLAIN = ["--single-scale", 192, "--batch", 2]
QUICK = ["--data", "voc", *PLAIN, "--no-plots", "--no-test"]


def annotate(name, objects, folder="voc"):
    """An object is a name, a box that counts from 1, and perhaps more XML."""
    text = "<annotation><size><width>256</width><height>192</height></size>\n"
    for kind, box, *more in objects:
        corners = "".join(f"<{k}>{v}</{k}>" for k, v in zip(["xmin", "ymin", "xmax", "ymax"], box, strict=True))
        text += f"<object><name>{escape(kind)}</name><bndbox>{corners}</bndbox>{''.join(more)}</object>\n"
    Path(folder, "Annotations").mkdir(parents=True, exist_ok=True)
    Path(folder, f"Annotations/{name}.xml").write_text(text + "</annotation>")


def list_set(name, members, folder="voc"):
    Path(folder, "ImageSets/Main").mkdir(parents=True, exist_ok=True)
    Path(folder, f"ImageSets/Main/{name}.txt").write_text("".join(f"{member}\n" for member in members))


def paint(count):
    """Each picture has a red and a green rectangle. The last two are the test set."""
    random = np.random.default_rng(0)
    for index in range(count):
        pixels, objects = random.integers(90, 140, (192, 256, 3)), []
        for kind, left in enumerate(random.permutation([0, 128])):
            (x, y), (w, h) = random.integers(0, [50, 110]), random.integers(45, 75, 2)
            pixels[y : y + h, left + x : left + x + w, kind] = 250
            objects.append((NAMES[kind], [left + x + 1, y + 1, left + x + w, y + h]))
        write_png(f"voc/JPEGImages/{index}.png", pixels)
        annotate(index, objects)
    list_set("train", range(count - 2))
    list_set("test", [count - 2, count - 1])


def same_arrays(first, second):
    a, b = np.load(first), np.load(second)
    return set(a) == set(b) and all(np.array_equal(a[key], b[key]) for key in a)


def test_a_detector_learns_and_carries_its_settings():
    paint(14)
    trained = report("detect", "train", "--data", "voc", *PLAIN, "--epochs", 6, "--lr", 0.004)
    assert trained["saved"] == "detector.params"
    assert [item["name"] for item in trained["classes"]] == NAMES[::-1]
    assert trained["map50"] > 0.8

    tested = report("detect", "test", "--weights", "detector.params", "--data", "voc", "--results", "r.json")
    assert tested["mean"] == trained["mean"]
    assert report("detect", "test", "--data", "voc", "--detections", "r.json")["mean"] == tested["mean"]
    run = report("detect", "run", "--weights", "detector.params", "voc/JPEGImages/12.png", "--threshold", 0)
    best, written = run["images"][0]["detections"][0], json.loads(Path("r.json").read_text())[0]
    x1, y1, x2, y2 = best["box"]
    assert written["bbox"] == pytest.approx([x1, y1, x2 - x1 + 1, y2 - y1 + 1], abs=0.051)
    assert (written["image_id"], written["category_id"]) == (1, best["class"])
    assert Path(run["images"][0]["saved"]).read_bytes().startswith(b"\x89PNG")

    def count(*settings):
        line = ["--weights", "detector.params", "--set", *settings, "voc/JPEGImages/12.png", "--threshold", 0]
        return len(report("detect", "run", *line, "--no-plots")["images"][0]["detections"])

    assert count("TEST.MAX_PER_IMAGE", 3, "TEST.NMS", -1) == 3
    assert count("TEST.VALID_RANGES=[(400, -1)]") == 0
    assert count("TEST.NMS", 0.1) < count("TEST.NMS", 0.9)


def test_a_resumed_run_equals_an_unbroken_one_on_any_threads():
    paint(4)
    line = [
        "detect",
        "train",
        *QUICK,
        "--set",
        "TRAIN.SCALES",
        "[3, 256]",
        "TRAIN.VALID_RANGES",
        "[[-1, 60], [60, -1]]",
    ]
    whole = hardy(*line, "--epochs", 1, "--save", "whole.npz", "--threads", 1).stderr
    assert "stage 2 of 2" in whole
    hardy(*line, "--epochs", 1, "--steps", 1, "--save", "part.npz", "--checkpoint", "c", "--threads", 2)
    assert not same_arrays("whole.npz", "part.npz")
    assert "stage 1" not in hardy(*line, "--resume", "c", "--save", "rest.npz").stderr
    assert same_arrays("whole.npz", "rest.npz")

    chips = ["detect", "chips", "0", "--data", "voc", *line[line.index("--set") :], "--out", "chips.svg"]
    plain, more = report(*chips)["chips"], report(*chips, "--proposals", "whole-proposals.npz")["chips"]
    assert not any(chip["negative"] for chip in plain)
    assert 1 <= sum(chip["negative"] for chip in more) == len(more) - len(plain) <= 2
    hardy("detect", "propose", "--weights", "whole.npz", "--data", "voc", "--out", "p.npz")
    assert {rows.shape[1] for rows in np.load("p.npz").values()} == {5}
    assert "none for '2'" in refusal(*line, "--proposals", "p.npz", "--image-set", "test", "--save", "x.npz")


def test_ctrl_c_in_the_first_stage_loses_nothing():
    paint(4)
    line = ["detect", "train", *QUICK, "--epochs", 6]
    with subprocess.Popen([PROGRAM, *map(str, line), "--save", "a.npz"], stderr=subprocess.PIPE) as process:
        next(message for message in process.stderr if message.startswith(b"recipe"))
        process.send_signal(signal.SIGINT)
        assert b"--resume a.checkpoint" in process.stderr.read()
    hardy(*line, "--save", "a.npz", "--resume", "a.checkpoint")
    hardy(*line, "--save", "b.npz")
    assert same_arrays("a.npz", "b.npz")


def test_a_test_set_that_was_trained_on_draws_a_warning():
    paint(3)
    list_set("most", [0, 1])
    line = ["detect", "train", "--data", "voc", *PLAIN, "--epochs", 1, "--no-plots"]
    assert "were trained on" not in hardy(*line).stderr
    assert "1 of the 2 images of test were trained on" in hardy(*line, "--image-set", "most").stderr


def test_a_whole_detector_trains_from_a_proposal_network():
    paint(3)
    line = ["detect", "train", *QUICK, "--steps", 1]
    hardy(*line, "--save", "rpn.npz", "--set", "TRAIN.ONLY_PROPOSAL", "True", "TRAIN.begin_epoch", 5)
    hardy(*line, "--save", "whole.npz", "--weights", "rpn.npz", "--set", "TRAIN.end_epoch", 3)
    assert "cls_score_weight" in set(np.load("whole.npz")) - set(np.load("rpn.npz"))


def test_a_checkpoint_in_snipers_form_runs_by_its_test_weights():
    paint(3)
    hardy(
        "detect", "train", *QUICK, "--steps", 20, "--save", "own.npz", "--set", "TRAIN.USE_NEG_CHIPS", "False"
    )
    arrays = {key: value.astype(np.float16) for key, value in np.load("own.npz").items() if ":" not in key}
    assert arrays["bbox_pred_weight_test"] == pytest.approx(
        arrays["bbox_pred_weight"] * np.array([[0.1], [0.1], [0.2], [0.2]]), abs=1e-5
    )
    Path("s.yml").write_text("TEST:\n  SCALES:\n  - !!python/tuple [192, 256]\n  VALID_RANGES: [[-1, -1]]\n")
    line = ["detect", "run", "--cfg", "s.yml", "--weights", "w.npz", "voc/JPEGImages/0.png", "--threshold", 0]

    def save(**changes):
        np.savez("w.npz", **{f"arg:{k}": v for k, v in {**arrays, **changes}.items() if v is not None})

    def widths(**changes):
        save(**changes)
        return [d["box"][2] - d["box"][0] for d in report(*line, "--no-plots")["images"][0]["detections"]]

    shrinking = np.array([0, 0, -1, 0], np.float16)
    assert widths(bbox_pred_bias=shrinking) == widths()
    assert np.mean(widths(bbox_pred_bias_test=shrinking)) < 0.7 * np.mean(widths())
    save(fc_new_2_bias=None)
    assert "w.npz: it has no 'fc_new_2_bias'" in refusal(*line)
    save()
    assert "'rpn_cls_score_weight' is 42x64x1x1" in refusal(*line, "--set", "network.ANCHOR_RATIOS", "[1]")
    assert "'cls_score_weight' is 3x" in refusal(*line, "--set", "dataset.NUM_CLASSES", 81)
    assert "the symbol is resnet_mx_50_e2e" in refusal(*line, "--backbone", "resnet50")


SETTINGS = """---
MXNET_VERSION: "mxnet"
output_path: "./output"
symbol: small
gpus: '0,1,2,3'
network:
  pretrained: "./start"
  FIXED_PARAMS:
  - patches
dataset: {NUM_CLASSES: 21, dataset_path: kit, image_set: 2007_train, test_image_set: 2007_test}
TRAIN:
  NUM_PROCESS: 64
  SCALES:
  - !!python/tuple [-1, 256]
  VALID_RANGES:
  - !!python/tuple [-1,-1]
  optimizer: classic_sgd
  lr: 0.01 #0.002
  wd: 0.0004
  BATCH_IMAGES: 4
  fp16: true
  scale: 100.0
  WITH_MASK: true
  warmup_stp: 5
  end_epoch: 1
TEST: {SCALES: [256], VALID_RANGES: [[-1, -1]], TEST_EPOCH: 1}
"""


def test_snipers_settings_are_fitted_and_followed():
    paint(3)
    shutil.copytree("voc", "kit/VOC2007")
    Path("s.yml").write_bytes(b"\xef\xbb\xbf" + SETTINGS.replace("\n", "\r\n").encode())
    line = ["detect", "train", "--cfg", "s.yml", "--batch", 2, "--no-plots"]
    assert "start-0000.params is missing" in refusal(*line)
    messages = hardy(*line, "--set", "network.pretrained", "None", "TEST.SCALES", "((-1,256,),)").stderr
    for words in [
        "4 x 4 chips become a batch of 2",
        "lr 0.005",
        "decay 0.0001",
        "float32",
        "the data has 3, and not 21",
        "neither masks",
        "did you mean TRAIN.warmup_step",
        "epoch 1/1",
    ]:
        assert words in messages
    assert messages.count("no effect") == 1
    assert "VOC07" in hardy("detect", "test", "--cfg", "s.yml").stdout
    Path("output/s/2007_train/SNIPER-0001.params").rename("start-0000.params")
    hardy(*line, "--steps", 1, "--lr", 0, "--save", "a.npz", "--set", "output_path", "null")
    assert "has no 2007_train" in hardy(*line, "--steps", 1, "--save", "b.npz", "--data", "voc").stderr
    before, after = np.load("a.npz"), np.load("b.npz")
    assert np.array_equal(before["patches_conv_weight"], after["patches_conv_weight"])
    assert not np.array_equal(before["level3_down_conv_weight"], after["level3_down_conv_weight"])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("symbol: resnext_101", "s.yml: symbol 'resnext_101' is unknown"),
        ("Train: {LR: fast}", 's.yml: TRAIN.lr is "fast"'),
        ("TRAIN: {SCALES: [2, 512]}", "TRAIN.VALID_RANGES is"),
        ("TRAIN: {VALID_RANGES: [[1, 2], [2, 3], [900, -1]]}", "nothing to learn"),
        ("network: {RPN_FEAT_STRIDE: 8}", "it must be 16"),
        ("a: [1\nb: 2", "s.yml: line 2"),
        ("", "s.yml: it holds no settings"),
    ],
)
def test_wrong_settings_are_refused(settings, words):
    paint(3)
    Path("s.yml").write_text(settings)
    assert words in refusal("detect", "train", "--cfg", "s.yml", "--data", "voc")


def test_wrong_usage_is_refused():
    paint(3)
    assert "did you mean TRAIN.lr" in refusal("detect", "train", "--data", "voc", "--set", "lr", 1)
    assert "needs a value" in refusal("detect", "train", "--set", "TRAIN.lr", "--data", "voc", status=2)
    assert "--weights is missing" in refusal("detect", "test", "--data", "voc", status=2)
    assert "no set 'val'" in refusal("detect", "train", "--data", "voc", "--image-set", "val")
    assert "neither COCO's" in refusal("detect", "train", "--data", "voc/JPEGImages")
    Path("voc/Annotations/0.xml").write_text("<annotation>\n<object>")
    assert "0.xml: line 2" in refusal("detect", "train", "--data", "voc")


def test_bad_annotations_are_skipped_by_name():
    paint(6)
    good = ("GREEN", [10.5, 10, 60, 60], "<part><name>leaf</name></part>")
    annotate(
        0,
        [
            ("green", [5, 5, 5, 5]),
            ("green", [9, 9, 3, 30]),
            ("green", ["x", 1, 9, 9]),
            ("", [1, 1, 9, 9]),
            good,
        ],
    )
    annotate(1, [])
    annotate(2, [("green", [x, y, x + 11, y + 11]) for x in range(1, 240, 12) for y in range(1, 180, 12)])
    Path("voc/JPEGImages/3.png").unlink()
    Path("voc/ImageSets/Main/train.txt").write_bytes("0\r\n1\r\n\r\n2  1\r\n3\r\nlost\r\n".encode("utf-16"))
    messages = hardy("detect", "train", *QUICK, "--steps", 1).stderr
    skipped = [line.split()[2] for line in messages.splitlines() if line.endswith("it is skipped")]
    assert skipped == [f"voc/Annotations/{name}.xml:" for name in (0, 0, 0, 0, 3, "lost")]
    assert "3 of train, with 301 objects of 1 classes" in messages


def test_images_of_another_size_than_annotated_are_named():
    paint(5)
    line = ["detect", "train", *QUICK, "--steps", 1]
    assert "warning" not in hardy(*line).stderr
    for index in (1, 2):
        write_png(f"voc/JPEGImages/{index}.png", np.zeros((256, 192, 3)))
    messages = hardy(*line).stderr
    assert "1.xml: it is about an image of 256x192, but voc/JPEGImages/1.png is 192x256" in messages
    assert "2 of its images lack the size" in messages


def test_cocos_layout_is_read():
    write_png("coco/images/val2014/COCO_val2014_000000000007.jpg", np.zeros((100, 200, 3)))
    boxes = [
        (7, 9, [10, 10, 50, 40]),
        (7, 9, [5, 5, 0, 9]),
        (8, 9, [1, 1, 9, 9]),
        (6, 9, [1, 1, 9, 9]),
        (7, 1, [1] * 4),
    ]
    truth = {
        "images": [{"id": 7}, {"id": 8, "file_name": "lost.jpg"}],
        "categories": [{"id": 9, "name": "b"}, {"id": 4, "name": "a"}],
        "annotations": [dict(zip(["image_id", "category_id", "bbox"], box, strict=True)) for box in boxes],
    }
    Path("coco/annotations").mkdir()
    Path("coco/annotations/instances_minival2014.json").write_text(json.dumps(truth), encoding="utf-8-sig")
    Path("r.json").write_text(
        json.dumps([{"image_id": 7, "category_id": 9, "bbox": [10, 10, 50, 31], "score": 1}])
    )
    for data in ("coco", "coco/annotations/instances_minival2014.json"):
        done = hardy("detect", "test", "--data", data, "--detections", "r.json", "--json")
        assert done.stderr.count("instances_minival2014.json: ") == done.stderr.count("it is skipped") == 4
        classes = json.loads(done.stdout)["classes"]
        assert [(c["name"], c["coco"], c["coco_small"]) for c in classes] == [
            ("b", 0.6, None),
            ("a", None, None),
        ]


def test_average_precision_by_both_rules():
    paint(3)
    annotate(
        1, [("a", [1, 1, 40, 40]), ("a", [11, 1, 50, 40]), ("a", [101, 1, 140, 40], "<difficult>1</difficult>")]
    )
    annotate(2, [("a", [1, 1, 40, 40]), ("a", [101, 101, 140, 140])])
    # Right; a second of that object, which COCO gives to its neighbour; difficult; wrong; right at IoU 0.6.
    found = [(1, 0), (1, 2), (1, 100), (2, 200), (2, 10)]
    rows = [
        {"image_id": i, "category_id": 1, "bbox": [x, 0, 40, 40], "score": -n} for n, (i, x) in enumerate(found)
    ]
    Path("r.json").write_text(json.dumps(rows))
    mean = report("detect", "test", "--data", "voc", "--detections", "r.json")["mean"]
    assert mean["objects"] == 4
    assert [mean["voc50"], mean["voc70"]] == pytest.approx([1 / 4 + 1 / 4 * 2 / 4, 1 / 4])
    assert [mean["voc50_eleven"], mean["voc70_eleven"]] == pytest.approx([(3 + 3 * 2 / 4) / 11, 3 / 11])
    assert [mean["coco50"], mean["coco75"]] == pytest.approx([(51 + 25 * 3 / 4) / 101, 26 / 101])


def test_the_default_scales_suit_any_size_of_image():
    for side in (128, 640, 3200):
        write_png(f"sets/train/{side}.png", np.zeros((side * 3 // 4, side, 3), np.uint8))
        boxes = [("a", [1, 1, side * share // 32, side * share // 32]) for share in (2, 5, 20)]
        annotate(side, boxes, "sets")
        text = Path(f"sets/Annotations/{side}.xml").read_text().replace("width>256", "width>0")
        Path(f"sets/train/{side}.xml").write_text(text)
        shutil.rmtree("sets/Annotations")
        if side < 3200:
            chips = report("detect", "chips", side, "--data", "sets")["chips"]
            assert sorted(chip["scale_index"] for chip in chips) == [0, 1, 2]
    line = ["detect", "train", "--data", "sets", "--steps", 1, "--batch", 1, "--no-plots"]
    assert "suit no scale" not in hardy(*line).stderr
    assert "1 of its 9 objects suit no" in hardy(*line, "--set", "TRAIN.range_side", 0).stderr
