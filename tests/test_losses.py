"""The darknet recipe against Darknet's gradients, and the textbook one against worked examples."""

import json
from math import exp, log
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import REFERENCE, toy_spec

from lookonce import SettingError, boxes
from lookonce.darknet.cfg import parse_cfg
from lookonce.layers import Connected, Conv, Route, V1Head, V2Head, V3Head
from lookonce.recipes import recipe_for
from lookonce.spec import Spec
from lookonce.versions import version_of
from lookonce.versions.assignment import Truths
from lookonce.versions.grid import grid_of
from lookonce.versions.objective import head_losses, totals


@pytest.mark.parametrize("name", ["v1", "v2", "v2-warmup", "v3"])
def test_gradients_match_darknet(name):
    case = json.loads((REFERENCE / "gradients" / f"{name}.json").read_text())
    stored, size = np.load(REFERENCE / "gradients" / f"{name}.npz"), (case["width"], case["height"])
    inputs = [
        torch.tensor(stored[f"input{n}"], requires_grad=True) for n in range(len(case["heads"]))
    ]
    text = f"[net]\nwidth={size[0]}\nheight={size[1]}\nchannels=1\n[maxpool]\n"
    for raw, head in zip(inputs, case["heads"], strict=True):
        feeder = f"[avgpool]\n[connected]\noutput={raw[0].numel()}"
        if name != "v1":
            feeder = f"[conv]\nfilters={raw.shape[1]}\nstride={size[0] // raw.shape[3]}"
        text += f"[route]\nlayers=0\n{feeder}\n{head}"
    spec = parse_cfg(text)
    image, class_ids, shares = (
        np.array([t[key] for t in case["truths"]]) for key in case["truths"][0]
    )
    truths = Truths(image, class_ids, boxes.corners(shares[:, :2] * size, shares[:, 2:] * size))

    rows = [
        version_of(h).to_rows(h, raw) for h, raw in zip(spec.heads.values(), inputs, strict=True)
    ]
    heads = head_losses(spec, rows, truths, recipe_for("darknet", spec), case["seen"])
    (3 * sum(totals(heads).values())).backward()  # Darknet sums over its batch of three.
    for number, raw in enumerate(inputs):
        assert np.abs(raw.grad.numpy() - stored[f"gradient{number}"]).max() < 1e-5


def scored(spec, rows, corners, class_ids, recipe="textbook", **settings):
    truths = Truths(
        np.zeros(len(corners), int),
        np.array(class_ids, int),
        np.array(corners, float).reshape(-1, 4),
    )
    heads = head_losses(spec, rows, truths, recipe_for(recipe, spec, settings), 10**6)
    return SimpleNamespace(terms=totals(heads), assigned=[head.assigned for head in heads])


V1 = Spec(100, 100, (Connected(48), V1Head(2, side=2)))
V1_TRUTH = [57, 12, 93, 28]  # Centre (75, 20): cell (1, 0), offsets 0.5, 0.4; root sizes 0.6, 0.4.


def v1_rows():
    rows = np.zeros((1, 8, 7))
    rows[0, 2] = 0.5, 0.4, 0.5, 0.4, 0.3, 0.2, 0.6  # 25 x 16, inside the truth: IoU 25/36.
    rows[0, 3] = 0.5, 0.5, 0.2, 0.2, 0.9, 0.2, 0.6  # 4 x 4, inside the truth: IoU 1/36.
    rows[0, 6, 4] = 0.4  # In an empty cell.
    return [rows]


def test_v1_five_terms():
    assert scored(V1, v1_rows(), [V1_TRUTH], [1]).terms == pytest.approx(
        {
            "centre": 0,
            "size": 5 * (0.5 - 0.6) ** 2,
            "object": (0.3 - 25 / 36) ** 2,
            "no object": 0.5 * 0.4**2,
            "class": 0.2**2 + (0.6 - 1) ** 2,
        }
    )


def test_v1_most_confident_box_can_be_the_responsible_one():
    terms = scored(V1, v1_rows(), [V1_TRUTH], [1], responsible="confidence").terms
    assert terms["centre"] == pytest.approx(5 * 0.1**2)
    assert terms["size"] == pytest.approx(5 * (0.4**2 + 0.2**2))
    assert terms["object"] == pytest.approx((0.9 - 1 / 36) ** 2)


@pytest.mark.parametrize(("loser", "target"), [("zero", 0), ("iou", 1 / 36)])
def test_v1_losing_box(loser, target):
    terms = scored(V1, v1_rows(), [V1_TRUTH], [1], loser=loser).terms
    assert terms["no object"] == pytest.approx(0.5 * (0.4**2 + (0.9 - target) ** 2))


def test_v1_cell_learns_one_truth():
    (assigned,) = scored(V1, v1_rows(), [V1_TRUTH, [60, 5, 70, 15]], [1, 0]).assigned
    assert (assigned.truth.tolist(), assigned.row.tolist()) == ([0], [2])


def sigmoid(x):
    return 1 / (1 + exp(-x))


ANCHORS = ((20.0, 20.0), (24.0, 24.0), (60.0, 10.0))
TRUTH = [30, 6, 50, 24]  # 20 x 18 at (40, 15). Shape IoUs: 0.9, 0.625 and 0.26.
BOX_ERROR = (sigmoid(1) - 8 / 32) ** 2 + (0.5 - 15 / 32) ** 2 + 0.2**2 + (0 - log(0.9)) ** 2


@pytest.mark.parametrize(
    ("head", "class_term"),
    [
        (V2Head(2, ANCHORS), -log(exp(2) / (exp(-1) + exp(2)))),
        (V3Head(2, ANCHORS, (0, 1, 2)), -log(1 - sigmoid(-1)) - log(sigmoid(2))),
    ],
)
def test_anchored_terms(head, class_term):
    spec, rows = Spec(64, 32, (Conv(21, stride=32), head)), np.zeros((1, 6, 7))
    rows[0, 3] = 1, 0, 0.2, 0, 0.5, -1, 2
    rows[0, 4, 4] = 9  # Ignored: in the truth's cell, with a shape IoU above 0.5.
    assert scored(spec, [rows], [TRUTH], [1]).terms == pytest.approx(
        {
            "box": BOX_ERROR,
            "object": -log(sigmoid(0.5)) / 5,
            "no object": 4 * log(2) / 5,
            "class": class_term,
        }
    )


def test_v3_picks_one_anchor_across_scales_and_ignores_on_any():
    coarse, fine = V3Head(2, ANCHORS, (1, 2)), V3Head(2, ANCHORS, (0,))
    spec = Spec(
        64, 32, (Conv(1), Conv(14, stride=32), coarse, Route((0,)), Conv(7, stride=16), fine)
    )
    rows = [np.zeros((1, 4, 7)), np.zeros((1, 8, 7))]
    on_coarse, on_fine = scored(spec, rows, [TRUTH], [1], objectness="iou").assigned
    assert (on_coarse.row.tolist(), np.flatnonzero(on_coarse.ignored).tolist()) == ([], [2])
    assert (on_fine.row.tolist(), on_fine.ignored.any()) == ([2], False)
    # The prediction is the anchor at (40, 8), which shares 20 x 12 pixels with the truth.
    assert on_fine.objectness[0, 2] == pytest.approx(240 / (400 + 360 - 240))


def test_tuned_adds_near_anchors_and_near_cells():
    spec = Spec(64, 32, (Conv(21, stride=16), V3Head(2, ANCHORS, (0, 1, 2))))
    result = scored(spec, [np.zeros((1, 24, 7))], [TRUTH], [1], "tuned", box_weight=1, focus=0)
    # Cell (2, 0), and (2, 1), whose edge is a pixel from the centre. The next across is 8 away.
    assert result.assigned[0].row.tolist() == [6, 7, 18, 19]
    # Each anchor's (overlap, union, hull) with the truth.
    parts = [(240, 520, 520), (280, 656, 672), (200, 560, 560), (240, 696, 720)]
    assert result.terms["box"] == pytest.approx(
        np.mean([1 - i / u + (h - u) / h for i, u, h in parts])
    )


def test_focus_favours_the_positive_that_fits_its_truth_best():
    spec = Spec(64, 32, (Conv(21, stride=16), V3Head(2, ANCHORS, (0, 1, 2))))
    result = scored(spec, [np.zeros((1, 24, 7))], [TRUTH], [1], "tuned", box_weight=1, focus=2)
    overlap, union, hull = np.array(
        [[240, 280, 200, 240], [520, 656, 560, 696], [520, 672, 560, 720]]
    )
    ious = overlap / union
    standing = (ious / ious[0]) ** 2
    assert result.assigned[0].objectness[0, [6, 7, 18, 19]] == pytest.approx(ious * standing)
    losses = 1 - ious + (hull - union) / hull
    assert result.terms["box"] == pytest.approx(np.average(losses, weights=standing))


def test_balance_evens_out_classes():
    spec = Spec(64, 32, (Conv(7, stride=32), V3Head(2, ANCHORS, (0,))))
    # The first prediction is its truth. The second holds a quarter of its area: a loss of 0.75.
    truths = Truths(np.zeros(2, int), np.arange(2), np.array([[6.0, 6, 26, 26], [43, 11, 53, 21]]))
    recipe = recipe_for("tuned", spec, {"box_weight": 1, "anchor_iou": 0.2, "balance": 0.5})
    for counts, share in (([9, 9], 1 / 2), ([90, 10], 3 / 4), ([10, 90], 1 / 4)):
        heads = head_losses(spec, [np.zeros((1, 2, 7))], truths, recipe, 0, np.array(counts))
        assert totals(heads)["box"] == pytest.approx(0.75 * share, abs=1e-6)


@pytest.mark.parametrize("recipe", ["textbook", "darknet", "tuned"])
@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("count", [0, 200])
def test_no_truth_and_many_truths(version, recipe, count):
    spec = toy_spec(version).resized(*(64 if version == 1 else 512,) * 2)
    rows = [np.zeros((1, len(grid_of(spec, n).table), 7)) for n in spec.heads]
    centres = np.indices((20, 10)).reshape(2, -1).T[:count] * spec.width / 20 + 1.0
    result = scored(spec, rows, boxes.corners(centres, np.full(2, 18.0)), [0] * count, recipe)
    assert np.isfinite(list(result.terms.values())).all()
    learnt = {truth for assigned in result.assigned for truth in assigned.truth}
    assert len(learnt) == (min(count, 8) if version == 1 else count)


@given(
    st.sampled_from(
        [
            V1Head(2, side=2),
            V1Head(2, side=2, sqrt=False),
            V2Head(2, ANCHORS),
            V3Head(2, ANCHORS, (0, 1), scale_xy=1.2),
            V3Head(2, ANCHORS, (0, 1), scale_xy=2, new_coords=True),
        ]
    ),
    st.tuples(*[st.floats(1, 31)] * 2, *[st.floats(2, 60)] * 2),
)
def test_decode_undoes_encode(head, box):
    feeder = Connected(head.needs) if head.version == 1 else Conv(head.needs, stride=32)
    priors = grid_of(Spec(64, 64, (feeder, head)), 1).priors(np.array([0]))
    truth, row = boxes.corners(np.array([box[:2]]), np.array([box[2:]])), np.zeros((1, 7))
    row[:, :4] = version_of(head).encode(head, truth, priors)
    if getattr(head, "new_coords", False):
        row[:, 2:4] = 1 / (1 + np.exp(-row[:, 2:4]))
    elif head.version > 1:
        row[:, :2] = np.log(row[:, :2] / (1 - row[:, :2]))
    np.testing.assert_allclose(version_of(head).decode(head, row, priors).boxes, truth, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"flipp": "false"}, "no setting is called 'flipp'"),
        ({"flip": "maybe"}, "true or false"),
        ({"mosaic": "2"}, "from 0 to 1"),
        ({"learning_rate": "nan"}, "a number"),
        ({"batch": "1.5"}, "whole number"),
        ({"loss": "focal"}, "textbook, darknet, giou"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(SettingError, match=message):
        recipe_for("tuned", toy_spec(3), settings)
