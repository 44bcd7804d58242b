"""Cut practice images for the guides in docs/guides from the photographs that come with scikit-image.

    pip install scikit-image
    python examples/practice_images.py

Every photograph is CC0 or has no known copyright restrictions; the docstrings of skimage.data give the credits.
The crops do not overlap, but those of one photograph are still alike, so each file's name says where it is from.
"""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from skimage import data

SIDE = 128
PHOTOGRAPHS = {
    "scenes": ["astronaut", "camera", "chelsea", "coffee", "coins", "rocket"],
    "textures": ["brick", "grass", "gravel", "hubble_deep_field", "immunohistochemistry", "text"],
}


def crops(name):
    """Up to 16 squares, side by side."""
    photograph = Image.fromarray(getattr(data, name)()).convert("RGB")
    for top in range(0, min(photograph.height, 512) - SIDE + 1, SIDE):
        for left in range(0, min(photograph.width, 512) - SIDE + 1, SIDE):
            yield photograph.crop((left, top, left + SIDE, top + SIDE))


def outline(random):
    """A white blob on black, to stand in for the outline of an object."""
    angles = np.linspace(0, 2 * np.pi, 120)
    radii = random.uniform(44, 52) + sum(4 * np.cos(k * angles + random.uniform(0, 7)) for k in (2, 3, 5))
    mask = Image.new("L", (SIDE, SIDE))
    points = SIDE / 2 + radii * np.array([np.cos(angles), np.sin(angles)])
    ImageDraw.Draw(mask).polygon(points.T.ravel().tolist(), fill=255)
    return mask


def save(image, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


# photos/ has the crops, small/ has their middles, and cutouts/ has them on a transparent ground.
random = np.random.default_rng(0)
for kind, names in PHOTOGRAPHS.items():
    for name in names:
        for number, crop in enumerate(crops(name)):
            save(crop, f"practice/photos/{kind}/{name}-{number}.png")
            save(crop.crop((32, 32, 96, 96)), f"practice/small/{kind}/{name}-{number}.png")
            crop.putalpha(outline(random))
            save(crop, f"practice/cutouts/{kind}/{name}-{number}.png")

# corpus/ has the crops again, with the faults of a collection that was gathered from the web.
shutil.copytree("practice/photos", "practice/corpus", dirs_exist_ok=True)
for name in "astronaut", "camera", "coffee":
    path = f"practice/corpus/scenes/{name}"
    first, second, third = (Image.open(f"{path}-{number}.png").convert("RGB") for number in (5, 6, 9))
    save(first.resize((96, 96)), f"{path}-small.jpg", quality=90)
    save(second.filter(ImageFilter.GaussianBlur(3)), f"{path}-6.png")
    save(third, f"{path}-9.jpg", quality=8)
    Path(f"{path}-9.png").unlink()
save(Image.new("RGB", (SIDE, SIDE), "white"), "practice/corpus/textures/text-blank.png")
Path("practice/corpus/textures/text-empty.jpg").write_bytes(b"")

count = len(list(Path("practice/photos").rglob("*.png")))
print(f"Wrote {count} crops to practice/photos, and made small/, cutouts/ and corpus/ from them.")
