"""Embeddings and their analyses. AlexNet has seeded weights, which cost what trained ones do."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import timm
import torch
import transformers
from PIL import Image
from scipy.stats import mannwhitneyu
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader
from torchvision.io import decode_image
from torchvision.transforms.v2 import functional as F

import pixmetrics as pm
from bench.commands import link_copies, peak_memory, vouch_for
from bench.conftest import TIMES
from pixmetrics.core.threads import cores
from tests import networks


@pytest.fixture
def all_cores(one_core):
    torch.set_num_threads(cores())
    with threadpool_limits(cores()):
        yield


class Squares:
    """Central squares at the network's size, from JPEG files or from an array of prepared pixels."""

    def __init__(self, images):
        self.images = images

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        item = self.images[index]
        image = decode_image(item, "RGB") if isinstance(item, str) else torch.from_numpy(item).permute(2, 0, 1)
        return F.resize(F.center_crop(image, [min(image.shape[1:])]), [224, 224])


@torch.inference_mode()
def loader_loop(network, loader, device):
    outputs = []
    for batch in loader:
        batch = batch.to(device, non_blocking=True, memory_format=torch.channels_last) / 255
        batch = F.normalize(batch, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=True)
        outputs.append(network.classifier[1](network.features(batch).flatten(1)))
    return torch.cat(outputs).cpu().numpy()


@pytest.mark.slow
@pytest.mark.parametrize("form", ["JPEG files", "packed pixels"])
@pytest.mark.parametrize("contender", ["pixmetrics", "DataLoader, no workers", "DataLoader, a worker a core"])
def test_embedding(race, all_cores, files, alexnet_file, tmp_path, device, form, contender):
    count = 8000 if device == "cuda" else 256
    source = link_copies(files, tmp_path / "in", count)
    images = sorted(map(str, source.iterdir()))
    if form == "packed pixels":
        pm.pack(source, source := tmp_path / "packed", pixels=True)
        shards = pa.concat_tables(pa.ipc.open_file(path).read_all() for path in sorted(source.glob("*.arrow")))
        images = np.stack(shards["image"].to_numpy()).reshape(-1, 256, 256, 3)
    work = f"fc6 from {form} on {device}, all cores"
    if contender == "pixmetrics":
        race(work, contender, lambda: pm.embed(source, weights=alexnet_file, device=device), count, 3)
        return
    workers = cores() * ("a core" in contender)
    loader = DataLoader(
        Squares(images), 64, num_workers=workers, persistent_workers=bool(workers), pin_memory=device == "cuda"
    )
    network = networks.alexnet().to(device, memory_format=torch.channels_last)
    found = race(work, contender, lambda: loader_loop(network, loader, device), count, 3)
    ours = pm.embed(images[:4], weights=alexnet_file, device=device)
    assert np.linalg.norm(found[:4] - ours) < 0.1 * np.linalg.norm(ours)  # it resizes once, not twice


class Preprocessed(list):
    """Files, through a library's own preprocessing."""

    def __init__(self, files, transform):
        super().__init__(files)
        self.transform = transform

    def __getitem__(self, index):
        return self.transform(Image.open(super().__getitem__(index)).convert("RGB"))


def own_library(model):
    """A trained model's usual embedding as its library's manual shows it: the network, a pass, and a transform."""
    if model.startswith("timm/"):
        network = timm.create_model(model.removeprefix("timm/"), pretrained=True, num_classes=0).eval()
        return network, network, timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    network = transformers.AutoModel.from_pretrained(model)
    processor = transformers.AutoImageProcessor.from_pretrained(model)
    return network, lambda x: network(x).pooler_output, lambda x: processor(x, return_tensors="pt").pixel_values[0]


@pytest.mark.slow
@pytest.mark.parametrize("contender", ["pixmetrics", "its library", "its library, channels last and a worker"])
@pytest.mark.parametrize("model", ["timm/resnet50.a1_in1k", "facebook/dinov2-small"])
def test_against_the_models_library(race, all_cores, sixty_four, model, contender):
    work, files = f"{model} from JPEG files, all cores", sixty_four[:32]
    if contender == "pixmetrics":
        race(work, contender, lambda: pm.embed(files, model=model, device="cpu"), len(files), 3)
        return
    network, forward, transform = own_library(model)
    is_tuned = "channels last" in contender
    layout = torch.channels_last if is_tuned else torch.contiguous_format
    network.to(memory_format=layout)
    loader = DataLoader(Preprocessed(files, transform), 8, num_workers=int(is_tuned), persistent_workers=is_tuned)

    @torch.inference_mode()
    def loop():
        return torch.cat([forward(batch.contiguous(memory_format=layout)) for batch in loader])

    found = race(work, contender, loop, len(files), 3)
    ours = torch.from_numpy(pm.embed(files[:4], model=model, device="cpu"))
    assert torch.cosine_similarity(found[:4], ours).min() > 0.7  # it cuts a margin away


@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
def test_precision(race, all_cores, photographs, alexnet_file, device, precision):
    def embed(precision):
        return pm.embed(photographs, weights=alexnet_file, precision=precision, device=device)

    exact = embed("float32")
    error = (np.linalg.norm(embed(precision) - exact, axis=1) / np.linalg.norm(exact, axis=1)).max()
    race(
        f"fc6 by precision on {device}",
        f"{precision}, error {error:.1e}",
        lambda: embed(precision),
        len(photographs),
        3,
    )


@pytest.mark.parametrize("contender", ["pixmetrics", "SciPy mannwhitneyu"])
def test_choosing_an_ensemble(race, contender):
    a, b = np.random.default_rng(0).normal([[[0.2]], [[0]]], size=(2, 1000, 4096)).clip(0).astype(np.float32)
    tables = networks.embeddings(a), networks.embeddings(b)
    functions = {
        "pixmetrics": lambda: pm.Ensemble.choose(*tables).units,
        "SciPy mannwhitneyu": lambda: np.flatnonzero(mannwhitneyu(a, b, alternative="greater").pvalue < 1e-4).tolist(),
    }
    assert (
        race("choosing from 4,096 units and 1,000 + 1,000 images", contender, functions[contender])
        == functions["pixmetrics"]()
    )


@pytest.mark.slow
def test_similarity_of_a_million_rows(race, tmp_path):
    """A result folder in which one part of 8,000 rows is linked 125 times: it takes the same reading, not 16 GB."""
    table, folder = networks.embeddings(np.random.default_rng(0).normal(size=(8000, 4096))), tmp_path / "scores"
    pq.write_table(table, tmp_path / "part.parquet", use_dictionary=False)
    pq.write_table(table[:100], tmp_path / "targets.parquet")
    folder.mkdir()
    for number in range(125):
        (folder / f"part-{number:03}.parquet").symlink_to(tmp_path / "part.parquet")
    vouch_for(folder)
    command = ["similar", folder, "--to", tmp_path / "targets.parquet", "-k", 5, "-o", tmp_path / "out.parquet"]
    peak = race(
        "pixmetrics similar, a million rows to 100", "with the nearest 5", lambda: peak_memory(*command), 10**6, 1
    )
    TIMES[f"  peak memory of similar: {peak:.0f} MB"] = {}
