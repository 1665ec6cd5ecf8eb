import json
from functools import partial
from typing import Annotated, Literal

from typer import Option

from lookonce.cli import options as o
from lookonce.cli.console import show, table
from lookonce.messages import say

_CELL = 32  # Pixels, in every published v2 network.


def command(
    data: o.Data,
    count: Annotated[int, Option("-k", help="How many anchors.")] = 9,
    size: Annotated[str, Option(metavar="N|WxH", help="The network's input size.")] = "416",
    fit: Annotated[
        Literal["stretch", "letterbox", "rect"], Option(help="How an image fills the input.")
    ] = "stretch",
    split: Annotated[str | None, Option(help="Default: train, else every image.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    out: o.Pictures = None,
    format: o.Format = None,
    as_json: o.Json = False,
) -> None:
    """Cluster a dataset's boxes into anchors."""
    import numpy as np

    from lookonce import boxes
    from lookonce.darknet.cfg_writer import format_anchors
    from lookonce.data import read_dataset
    from lookonce.data.anchors import box_sizes, fit_anchors, mean_iou
    from lookonce.data.reading import find_splits

    split = split or ("train" if "train" in find_splits(data, format) else None)
    width, height = o.parse_size(size) or (0, 0)
    sizes, _ = box_sizes(read_dataset(data, split, format=format), (width, height), fit)
    fitted = {k: fit_anchors(sizes, k, seed) for k in dict.fromkeys((count, *range(1, 10)))}
    ious = {k: mean_iou(sizes, fitted[k]) for k in sorted(fitted)}
    anchors = fitted[count].astype(float)
    v3 = format_anchors(np.maximum(anchors.round(), 1).tolist())
    v2 = format_anchors((anchors / _CELL).round(4).tolist())
    say(f"{len(sizes):,} boxes ({split or 'all'} images), at {width}x{height} with fit {fit}.")
    if as_json:
        record = {"anchors": anchors.tolist(), "mean_iou": ious[count], "by_count": ious}
        print(json.dumps(record | {"v3": v3, "v2": v2}))
    else:
        rows = table("anchors", "mean best IoU", words=0)
        for k, iou in ious.items():
            rows.add_row(str(k), f"{iou:.3f}")
        show(rows)
        show(f"\nFor a v3 cfg ([yolo], in pixels), with num={count}:\nanchors = {v3}")
        show(f"\nFor a v2 cfg ([region], in cells), with num={count}:\nanchors = {v2}")
    if out:
        from lookonce import plots
        from lookonce.outfolder import OutFolder

        nearest = boxes.shape_iou(sizes[:, None], anchors).argmax(axis=1)
        chart = plots.anchors(sizes, anchors, nearest, ious)
        say(f"Saved {OutFolder(out).save('anchors', '.png', partial(plots.save, chart))}")
