"""What the tests and the benchmarks share."""

import os
import sys
from pathlib import Path

import pytest

import pixmetrics.nets  # noqa: F401  (before transformers, which would take our folder kernels for its own)
from pixmetrics.pipeline.devices import cuda_obstacle

pytest.register_assert_rewrite("tests.checks")

os.environ["HF_DATASETS_OFFLINE"] = "1"  # or datasets reports each load to its hub
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each program that we start compiles the source again

DATA = Path(__file__).parent.parent / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, rather than skip, what needs a GPU")
    parser.addoption("--rehearse", action="store_true", help="give the CPU to the tests that ask for a GPU by fixture")
    parser.addoption("--results", type=Path, help="a JSON file that benchmarks add their times to, as they go")
    parser.addoption("--photos", type=Path, default=DATA / "imagenet", help="a folder of JPEGs for the benchmarks")


def pytest_runtest_setup(item):
    is_rehearsed = item.config.getoption("--rehearse") and "device" in item.fixturenames
    if item.get_closest_marker("cuda") and not is_rehearsed and (obstacle := cuda_obstacle()):
        (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)(f"no GPU: {obstacle}")


@pytest.hookimpl(trylast=True)
def pytest_runtest_logfinish():
    """After a stray access, every call to CUDA in this process fails. A worker then makes way for a fresh one."""
    if "PYTEST_XDIST_WORKER" in os.environ and "cupy" in sys.modules and not cuda_obstacle():
        try:
            sys.modules["cupy"].cuda.runtime.deviceSynchronize()
        except RuntimeError:
            os._exit(1)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return "cpu" if request.config.getoption("--rehearse") else request.param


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
