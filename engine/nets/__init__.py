"""Neural networks. Only ``codes``, ``options`` and ``weights`` can be imported without torch."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class _InstalledKernels:
    """transformers imports a package named ``kernels``. At the root of a clone, our folder would be taken for it."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "kernels":
            return None
        return PathFinder.find_spec(name, [place for place in sys.path if not Path(place, name, "team").is_dir()])


if any(Path(place, "kernels", "team").is_dir() for place in sys.path):
    sys.meta_path.insert(0, _InstalledKernels)
