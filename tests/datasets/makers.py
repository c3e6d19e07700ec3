"""Small data sets in the layouts that labelling tools write."""

import json

import numpy as np
from PIL import Image

ROW = "0 0.25 0.5 0.25 0.5\n"
BOX = [10, 10, 30, 30]  # ROW in an 80 x 40 picture


def texture(seed, size=(80, 40)):
    cells = np.random.default_rng(seed).integers(30, 220, (16, 16, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize(size, Image.Resampling.NEAREST)


def make(root, files):
    """Write text, bytes and pictures; None stands for a picture unlike the others."""
    for seed, (name, content) in enumerate(files.items()):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            (content or texture(seed)).save(path)
    return root


def voc(*objects, size=(80, 40)):
    rows = [f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>"]
    for name, box in objects:
        tags = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
        rows.append(f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>")
    return "\n".join([*rows, "</annotation>"])


def coco(file_name, categories=({"id": 7, "name": "dead"},), **annotation):
    box = {"id": 9, "image_id": 3, "category_id": 7, "bbox": [10, 10, 20, 20]} | annotation
    images = [{"id": 3, "file_name": file_name, "width": 80, "height": 40}]
    return json.dumps({"images": images, "annotations": [box], "categories": categories})


def contents(dataset):
    """Return {split: {file name: [(class, box)]}}."""
    return {
        split: {
            sample.image.name: [
                (dataset.classes[label], box.round(2).tolist())
                for label, box in zip(sample.labels, sample.boxes.astype(float), strict=True)
            ]
            for sample in samples
        }
        for split, samples in dataset.splits.items()
    }


def snapshot(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
