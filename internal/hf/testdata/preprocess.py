"""Writes images to DIR/images, and to each DIR/models/NAME/want what that folder's own transforms make of them."""

import json
import sys
from pathlib import Path

import numpy as np
import timm.data
from PIL import Image, ImageOps
from transformers import AutoImageProcessor

root = Path(sys.argv[1])
(root / "images").mkdir()
random = np.random.default_rng(0)

sizes = [(37, 53), (64, 41), (9, 7), (150, 211), (32, 32), (45, 36), (36, 43), (4, 90), (70, 50)]
for i, mode in enumerate(["RGB", "RGBA", "L", "LA", "P", "1", "RGB", "RGB", "P"]):
    noise = Image.fromarray(random.integers(0, 256, (*sizes[i], 4), dtype=np.uint8))
    image = noise.convert("RGB").convert(mode) if mode in "P1" else noise.convert(mode)
    extra = {"transparency": bytes(range(200))} if i == 8 else {}
    image.save(root / "images" / f"a{i}.png", **extra)
for orientation in range(2, 9):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image = Image.fromarray(random.integers(0, 256, (47, 60 + orientation, 3), dtype=np.uint8))
    image.save(root / "images" / f"b{orientation}.png", exif=exif)
smooth = Image.fromarray(random.integers(0, 256, (12, 16, 3), dtype=np.uint8)).resize((500, 375))
for mode in ["CMYK", "L", "RGB"]:
    smooth.convert(mode).save(root / "images" / f"c{mode}.jpg", quality=90)

images = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in sorted((root / "images").iterdir())]
for folder in (root / "models").iterdir():
    if (folder / "preprocessor_config.json").exists():
        processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
        want = [processor(image)["pixel_values"][0] for image in images]
    else:
        config = json.loads((folder / "config.json").read_text())["pretrained_cfg"]
        transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=config))
        want = [transform(image).numpy() for image in images]
    np.stack(want).transpose(0, 2, 3, 1).astype("<f4").tofile(folder / "want")
