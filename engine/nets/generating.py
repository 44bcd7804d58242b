"""Turning codes into images, on the device that will score them."""

import contextlib
import copy
import dataclasses
import functools
import hashlib
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.core.options import imported
from pixmetrics.core.text import warn
from pixmetrics.images.arrays import as_batch, is_array, to_host, unwrap
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.levels import to_levels
from pixmetrics.kernels.team import Array, namespace, on_gpu
from pixmetrics.nets import loading, weights
from pixmetrics.nets.autoencoders import Autoencoder, Decoder
from pixmetrics.nets.codes import BLOCK, LENGTH, CodeOptions, names_autoencoder
from pixmetrics.nets.deepsim import DeePSiM
from pixmetrics.nets.fingerprints import fingerprint
from pixmetrics.nets.running import beside, seeded_by

_MUCH_CLIPPING = 0.1


@dataclass(frozen=True)
class Generator:
    """Its codes are flat everywhere but at its own input."""

    model: Any = dataclasses.field(hash=False)
    """None for DeePSiM; else an :class:`Autoencoder`, a callable or its importable name."""
    file: str | None
    sha256: str
    """Of its weights, its codes' shape and its range."""
    sides: tuple[int, ...]
    range: tuple[float, float] | None
    sd: float = 5.0
    sigma: float = 3.0
    block: int = BLOCK
    fingerprint: str | None = None
    """Of a user's own, with its code and all that it holds."""

    @classmethod
    def of(cls, given: Any, options: CodeOptions) -> Self:
        """``given`` takes the place of the options' generator."""
        model, sides = options.generator if given is None else given, options.sides
        if model is None:
            path = weights.locate(weights.DEEPSIM, options.weights)
            require(sides == (LENGTH,), f"DeePSiM takes {LENGTH} values, not {_text(sides)}: name codes.generator")
            require(options.range is None, "DeePSiM's range is fixed: drop codes.range")
            made = cls(None, options.weights and str(path.absolute()), weights.sha256(path), sides, None)
        elif names_autoencoder(model):
            require(not options.weights, "an autoencoder has its own weights: give their folder as codes.generator")
            model = Autoencoder.of(model)
            sides = model.usual_sides if sides == (LENGTH,) else sides
            cure = f"set codes.shape, as in {_text(model.usual_sides)}"
            fits = len(sides) == 3 and sides[0] == model.channels
            require(fits, f"{model.name} takes codes of {model.channels}×rows×columns, not {_text(sides)}: {cure}")
            block = min(BLOCK, model.block(sides))
            made = cls(model, None, model.sha256, sides, options.range or (-1.0, 1.0), 0.5, 0.2, block)
        else:
            own = _callable(model)
            made = cls(model, None, _weights_hash(own), sides, options.range, fingerprint=fingerprint(own))
        if len(sides) > 1 or made.range:
            made = replace(made, sha256=hashlib.sha256(f"{made.sha256} {sides} {made.range}".encode()).hexdigest())
        return replace(made, sd=made.sd if options.sd is None else options.sd, sigma=options.sigma or made.sigma)

    @property
    def length(self) -> int:
        return math.prod(self.sides)

    @property
    def edition(self) -> str:
        """What decides its images and their surrogates."""
        return f"{self.sha256} {self.fingerprint} {self.sigma}"

    def record(self, options: CodeOptions) -> dict[str, Any]:
        """The options with their defaults filled in. What 0.2.0 did not record comes last, if it says anything."""
        last = {
            "shape": _text(self.sides) if len(self.sides) > 1 else None,
            "range": self.range,
            "sigma": None if self.sigma == Generator.sigma else self.sigma,
            "fingerprint": self.fingerprint,
        }
        record = {name: value for name, value in dataclasses.asdict(options).items() if name not in last}
        record |= {"length": self.length, "sd": self.sd, "sha256": self.sha256}
        if isinstance(self.model, Autoencoder):
            record["generator"] = self.model.name
        return record | {name: value for name, value in last.items() if value}

    def __call__(self, codes: Array, options: ImageOptions) -> tuple[Array, Array | None]:
        """Images (N, H, W, channels), where ``codes`` are. With a range, also the share of each that was clipped."""
        with beside(codes) as device:
            network = self._network(device)
            try:
                given = torch.from_dlpack(codes).clone().view(-1, *self.sides)  # it may write to them
                with seeded_by(given) if self.fingerprint else contextlib.nullcontext():
                    output = network(given)
            except Exception as error:
                cause = f"on codes of {_text(self.sides)} (see codes.shape): {one_line(error)}"
                raise PixmetricsError(f"the generator failed {cause}") from error
            is_batch = is_array(output) and output.ndim == 4 and len(output) == len(codes)
            found = f"shape {tuple(output.shape)}" if is_array(output) else f"a {type(output).__name__}"
            require(is_batch, f"a generator must return a batch of images with four axes, not {found}")
            is_known = self.range or options.value_range or unwrap(output).dtype.kind in "bu"
            require(is_known, "the range of the generator's output is not known: set codes.range, as in -1,1")
            images = as_batch(output, replace(options, value_range=self.range or options.value_range))
            images = namespace(codes).asarray(images) if on_gpu(codes) else to_host(images)
            return self._clipped(images, *self.range) if self.range else (images, None)

    def _clipped(self, images: Array, black: float, white: float) -> tuple[Array, Array]:
        """A value counts only if it would round to a level beyond black or white."""
        require(not namespace(images).isnan(images).any(), "the generator gave NaN: are the codes too large for it?")
        half = (white - black) / 510
        shares = to_host(((images < black - half) | (images > white + half)).mean(axis=(1, 2, 3)))
        if shares.mean() > _MUCH_CLIPPING:
            _warn_of_clipping(self.sha256, black, white)
        return to_levels(images, black, white)[0], shares

    def _network(self, device: torch.device) -> Any:
        model = self.model if self.model is None or isinstance(self.model, Autoencoder) else _callable(self.model)
        is_plain = callable(model) and not isinstance(model, torch.nn.Module)
        return model if is_plain else _loaded(model, self.file, self.sha256, self.fingerprint, device)


def _text(sides: tuple[int, ...]) -> str:
    return "x".join(map(str, sides))


def _callable(given: Any) -> Any:
    found = imported("generator", given)
    require(callable(found) and not isinstance(found, type), "a generator must be a function or a module's instance")
    return found


def _weights_hash(model: Any) -> str:
    """Of a module's layers and tensors."""
    is_module = isinstance(model, torch.nn.Module)
    digest = hashlib.sha256(repr(model).encode() if is_module else b"")
    for tensor in model.state_dict().values() if is_module else ():
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return digest.hexdigest()


@functools.cache
def _warn_of_clipping(sha256: str, black: float, white: float) -> None:
    """Once for each generator."""
    much = f"Some generated images had over {_MUCH_CLIPPING:.0%} of their values outside {black:g} to {white:g}."
    warn(f"{much} Those were clipped: check codes.range, and the size of the codes.")


@functools.lru_cache(2)
def _loaded(model: Any, file: str | None, sha256: str, version: object, device: torch.device) -> torch.nn.Module:
    """``version`` keys the cache."""
    if isinstance(model, Autoencoder):
        return Decoder(model).to(device)
    if model is not None:
        return copy.deepcopy(model).eval().to(device)
    with torch.device("meta"):
        network = DeePSiM()
    network = loading.load_into(network, weights.DEEPSIM, file, sha256)
    return network.to(device, torch.float32, memory_format=torch.channels_last)
