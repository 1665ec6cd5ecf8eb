import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import photo

from lookonce import ImageError, nms
from lookonce.fitting import PADDING, fit_image, place
from lookonce.images import image_size, read_image, read_reduced

SIZES = st.tuples(st.integers(1, 5000), st.integers(1, 5000))
FITS = st.sampled_from(["stretch", "letterbox", "rect"])


def encoded(pixels, format="JPEG", **how):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), format, **how)
    return buffer.getvalue()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_exif_rotation(tmp_path, orientation, format):
    from PIL import ImageOps

    exif = Image.Exif()
    exif[0x0112] = orientation
    (path := tmp_path / "a").write_bytes(encoded(photo(), format, exif=exif))
    upright = np.array(ImageOps.exif_transpose(Image.open(path)))
    for image in (path, path.read_bytes(), Image.open(path)):
        assert np.array_equal(read_image(image), upright)
    assert image_size(path) == upright.shape[1::-1]


def test_every_kind_of_pixel_gives_the_same_rgb():
    rgb, grey = photo(), photo()[..., 0]
    opaque = np.dstack([rgb, np.full(grey.shape, 255, np.uint8)])
    for image in (opaque, encoded(opaque, "PNG"), rgb / 255, rgb.astype(np.uint16) * 257):
        assert np.array_equal(read_image(image), rgb)
    assert np.array_equal(read_image(rgb[..., ::-1], bgr=True), rgb)
    deep = encoded(grey.astype(np.uint16) * 257, "PNG")
    for image in (grey, grey[..., None], Image.fromarray(grey).convert("P"), deep):
        assert np.array_equal(read_image(image), np.dstack([grey] * 3))


def test_a_cut_jpeg_is_refused_unless_only_its_end_marker_is_missing():
    data = encoded(photo(320, 240), quality=95)
    assert np.array_equal(read_image(data[:-2]), read_image(data))
    with pytest.raises(ImageError, match="cut short"):
        read_image(data[: len(data) * 3 // 4])


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (b"<html>", "not an image"),
        (b"P6 20000 20000 255 ", "limit"),
        (np.zeros((3, 64, 64)), "height, width"),
        (np.zeros((0, 5, 3)), "no pixels"),
        (object(), "not object"),
        ("absent.jpg", "absent.jpg: No such file"),
    ],
)
def test_bad_images(image, message):
    with pytest.raises(ImageError, match=message):
        read_image(image)


def test_a_large_jpeg_is_decoded_no_larger_than_needed():
    pixels, size = read_reduced(encoded(photo(1600, 1200)), lambda size: (416, 312))
    assert (pixels.shape, size) == ((600, 800, 3), (1600, 1200))


@given(SIZES, FITS, st.sampled_from([(416, 416), (64, 256), (608, 320)]))
def test_boxes_map_there_and_back(size, fit, network):
    placement = place(size, network, fit)
    whole = np.array([[0, 0, *size]], float)
    inside = placement.to_input(whole)
    assert (inside >= 0).all()
    assert (inside[0, 2:] <= np.add(placement.size, 1e-3)).all()
    np.testing.assert_allclose(placement.to_image(inside), whole, atol=0.01)
    padding = np.subtract(placement.size, placement.scaled)
    assert padding.min() == 0
    assert padding.max() < {"stretch": 1, "rect": 32, "letterbox": 608}[fit]


@given(st.tuples(st.integers(40, 300), st.integers(40, 300)), FITS)
def test_pixels_land_where_their_box_does(size, fit):
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    pixels[10:30, 15:35] = 255
    placement = place(size, (416, 416), fit)
    rows, columns = np.nonzero(fit_image(pixels, placement)[..., 0] > PADDING)
    found = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    np.testing.assert_allclose(found, placement.to_input(np.array([15, 10, 35, 30])), atol=1)


def plain_nms(boxes, scores, groups, limit):
    def iou(a, b):
        width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
        shared = max(width, 0) * max(height, 0)
        return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)

    kept = []
    for n in sorted(range(len(scores)), key=lambda n: -scores[n]):
        if all(groups[k] != groups[n] or iou(boxes[k], boxes[n]) <= limit for k in kept):
            kept.append(n)
    return kept


@given(st.integers(0, 400), st.floats(0, 1), st.integers(1, 500), st.integers(0, 99))
def test_nms_equals_a_plain_loop(count, iou, most, seed):
    random = np.random.default_rng(seed)
    starts = random.uniform(0, 60, (count, 2))
    boxes = np.hstack([starts, starts + random.uniform(5, 50, (count, 2))])
    scores, groups = random.random(count).round(2), random.integers(0, 3, count)
    expected = plain_nms(boxes.tolist(), scores.tolist(), groups.tolist(), iou)[:most]
    assert nms.suppress(boxes, scores, groups, iou, most).tolist() == expected


def test_nms_drops_what_is_not_finite_and_caps_its_candidates():
    boxes = np.array([[0, 0, np.nan, 5], [0, 0, np.inf, 5], [0, 0, 5, 5], [9, 9, 12, 12]])
    assert nms.suppress(boxes, np.array([1, 1, 0.5, np.nan]), np.zeros(4), 0.5, 9).tolist() == [2]
    # The one box that differs is the weakest, and so past the cap.
    many = np.tile([0.0, 0, 5, 5], (500_000, 1))
    many[-1] += 100
    assert nms.suppress(
        many, np.linspace(1, 0, len(many)), np.zeros(len(many)), 0.5, 9
    ).tolist() == [0]
