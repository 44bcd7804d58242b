"""Run by release 0.2.0 in an empty folder, this writes 0.2.0.tar.gz: generated images, and what it stores of them."""

import os
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import pixmetrics as pm

SMALL = {"size": 16, "device": "cpu"}


@pm.metric()
def total(planes):
    return planes.pixels.sum(axis=(1, 2, 3))


def main():
    random = np.random.default_rng(0)
    for name in [*(f"photos/{k:03}.png" for k in range(258)), *(f"few/{k}.png" for k in range(7))]:
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(random.integers(0, 256, (4, 4), np.uint8).repeat(4, 0).repeat(4, 1)).save(name)
    Path("photos/broken.png").write_bytes(b"")
    files = [path.read_bytes() for path in sorted(Path("few").iterdir())]
    pq.write_table(pa.table({"image": files, "label": range(7)}), "shard.parquet")
    for path in Path().rglob("*.p*"):
        os.utime(path, (1_700_000_000, 1_700_000_000))  # whole seconds, which an archive keeps

    pm.score_corpus(["photos", "shard.parquet"], "scores", ["tamura", total], **SMALL)
    pm.score_corpus("photos", "half", "luminance", part="0/2", **SMALL)
    pm.score_corpus(["few/3.png", "photos/001.png", "few/1.png"], "listed", "luminance", **SMALL)
    pm.pack("shard.parquet", "bytes", keep="label")
    pm.pack("few", "pixels", pixels=True, size=16)
    for kind in "pixels", "phase":
        pm.null("few", kind, 5, "tamura", output=f"null-{kind}", **SMALL)
    pq.write_table(pm.score("few", "tamura", **SMALL), "table.parquet")
    network = {"model": "alexnet", "layer": "classifier.1", "weights": None, "precision": "float32", "sha256": "0" * 64}
    pm.Ensemble([3, 5], 1e-4, network, 256, {"background": 128}).save("ensemble.json")

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=1_700_000_000, deep=False)

    written = sorted(Path().iterdir())
    with tarfile.open("0.2.0.tar.gz", "w:gz") as archive:
        for path in written:
            archive.add(path, filter=anonymous)


if __name__ == "__main__":
    main()
