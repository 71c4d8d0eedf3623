import math

import numpy as np
import pytest

import hardy

# The first two share 50 of 150 pixels, and the last is apart.
DETS = np.array([[5, 0, 14, 9, 0.8], [0, 0, 9, 9, 0.9], [50, 50, 59, 59, 0.0005]], np.float32)


@pytest.mark.parametrize(
    ("options", "factor"),
    [
        ({}, math.exp(-1 / 9 / 0.55)),
        ({"sigma": 0.1}, math.exp(-1 / 9 / 0.1)),
        ({"method": "linear"}, 2 / 3),
        ({"method": "linear", "iou_threshold": 0}, 2 / 3),
        ({"method": "hard", "iou_threshold": 0.5}, 1),
        ({"method": "hard", "score_threshold": 0}, 0),
        ({"method": "hard"}, None),
        ({"score_threshold": 0.7}, None),
    ],
)
def test_soft_nms_lowers_the_scores_of_overlapping_boxes(options, factor):
    given = DETS.copy()
    want = [DETS[1], DETS[2]] + ([] if factor is None else [DETS[0] * [1, 1, 1, 1, factor]])
    got = hardy.detect.soft_nms(given, **options)
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, sorted(want, key=lambda row: -row[4]), rtol=1e-6)
    np.testing.assert_array_equal(given, DETS)


def test_soft_nms_takes_any_rows():
    assert hardy.detect.soft_nms([]).shape == hardy.detect.soft_nms(np.zeros((0, 5))).shape == (0, 5)
    assert hardy.detect.soft_nms(DETS.tolist()).dtype == np.float64
    np.testing.assert_array_equal(
        hardy.detect.soft_nms(np.asfortranarray(DETS)[::-1]), hardy.detect.soft_nms(DETS)
    )
    for dets, options, words in [
        (DETS[:, :4], {}, "rows of 5"),
        (DETS * np.nan, {}, "not finite"),
        (DETS, {"method": "gauss"}, "unknown method"),
        (DETS, {"sigma": 0}, "above 0"),
    ]:
        with pytest.raises(Exception, match=words):
            hardy.detect.soft_nms(dets, **options)


def test_each_box_gets_a_chip_at_its_scale():
    boxes = [[400, 300, 420, 320], [10, 10, 300, 300]]
    chips = hardy.detect.positive_chips(
        600, 400, boxes, scales=[2.0, 300], valid_ranges=[(-1, 50), (50, -1)], stride=100
    )
    assert chips.tolist() == [[0, 688, 288, 1199, 799], [1, 0, 0, 299, 199]]
    pairs = hardy.detect.positive_chips(600, 400, boxes, [(800, 1300), (-1, 300)], [(-1, 50), (50, -1)], 100)
    np.testing.assert_array_equal(pairs, chips)
    assert hardy.detect.positive_chips(600, 400, []).shape == (0, 5)


def test_shuffling_follows_the_seed():
    def cut(**options):
        return hardy.detect.positive_chips(640, 480, [[300, 200, 320, 220]], shuffle=True, **options).tobytes()

    assert cut(seed=1) == cut(seed=1)
    assert len({cut(seed=seed) for seed in range(10)}) > 3
    np.random.seed(0)
    first = [cut(), cut(), cut()]
    np.random.seed(0)
    assert first == [cut(), cut(), cut()]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"scales": [2, 512]}, "valid_ranges"),
        ({"scales": [3, 2, 1]}, "longer side"),
        ({"scales": [1e9, 2, 512]}, "smaller scales"),
        ({"stride": 0}, "stride"),
        ({"width": 0}, "no pixels"),
        ({"boxes": [[30, 30, 10, 10]]}, "ends before"),
    ],
)
def test_wrong_chip_arguments_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        hardy.detect.positive_chips(**{"width": 640, "height": 480, "boxes": [[1, 1, 20, 20]], **options})
