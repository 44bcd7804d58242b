"""What the tests and the benchmarks share."""

import os
from pathlib import Path

import pytest

from pixmetrics.pipeline.devices import cuda_obstacle

pytest.register_assert_rewrite("tests.checks")

os.environ["HF_DATASETS_OFFLINE"] = "1"  # or datasets reports each load to its hub

DATA = Path(__file__).parent.parent / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, rather than skip, what needs a GPU")
    parser.addoption("--photos", type=Path, default=DATA / "imagenet", help="a folder of JPEGs for the benchmarks")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and (obstacle := cuda_obstacle()):
        (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)(f"no GPU: {obstacle}")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the photographs in ../shared/data are not here")
    return DATA


@pytest.fixture(scope="session")
def alexnet_file(tmp_path_factory):
    import torch

    from tests import networks

    torch.save(networks.alexnet().state_dict(), path := tmp_path_factory.mktemp("weights") / "alexnet.pth")
    yield path
    path.unlink()
