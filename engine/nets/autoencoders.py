"""The decoder of a diffusers autoencoder. Only its configuration and safetensors are read, and never code."""

# mypy: disable-error-code="misc"

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.nets import weights

_CLASSES = ("AutoencoderKL", "AutoencoderTiny", "AutoencoderDC")
_CONFIGURATION, _WEIGHTS = "config.json", "diffusion_pytorch_model.safetensors"
_SIDE = 256  # of the images, unless the codes have another shape
_BLOCK_PIXELS = 1 << 17  # few enough for a core to decode well within the timeout


class Autoencoder(NamedTuple):
    name: str
    """On the hub, or an absolute folder."""
    channels: int
    enlargement: int
    """How many pixels across one place of a code stands for."""
    sha256: str

    @classmethod
    def of(cls, given: str | Path) -> Self:
        weights.require_torch("diffusers")
        name = str(Path(given).absolute()) if Path(given).is_dir() else str(given)
        try:
            configuration = json.loads(text := _file(name, _CONFIGURATION).read_bytes())
            kinds = f"{name} is not one of diffusers' {', '.join(_CLASSES)}"
            require(configuration.get("_class_name") in _CLASSES, kinds)
            require("quantization_config" not in configuration, f"{name} is quantised: name its plain weights")
            stages = configuration.get("decoder_block_out_channels") or configuration["block_out_channels"]
            channels = int(configuration["latent_channels"])
        except (json.JSONDecodeError, UnicodeError, AttributeError, KeyError) as error:
            raise PixmetricsError(f"the {_CONFIGURATION} of {name} cannot be read: {one_line(error)}") from error
        digest = hashlib.sha256(text + weights.sha256(_file(name, _WEIGHTS)).encode())
        return cls(name, channels, 2 ** (len(stages) - 1), digest.hexdigest())

    @property
    def usual_sides(self) -> tuple[int, int, int]:
        return self.channels, _SIDE // self.enlargement, _SIDE // self.enlargement

    def block(self, sides: tuple[int, ...]) -> int:
        """How many codes of this shape to decode at once."""
        return max(1, _BLOCK_PIXELS // (sides[1] * sides[2] * self.enlargement**2))


class Decoder(torch.nn.Module):
    """Latents as a diffusion model sees them, with an SD near 1, to images from about −1 to 1."""

    def __init__(self, autoencoder: Autoencoder) -> None:
        import diffusers

        super().__init__()
        self.autoencoder, name = autoencoder, autoencoder.name
        require(Autoencoder.of(name) == autoencoder, f"{name} is not the autoencoder with which this job began")
        path = _file(name, _CONFIGURATION)
        try:
            with torch.random.fork_rng([]):  # building a model draws from the user's generator
                self.model, faults = getattr(diffusers, json.loads(path.read_bytes())["_class_name"]).from_pretrained(
                    path.parent, use_safetensors=True, low_cpu_mem_usage=False, output_loading_info=True
                )
        except Exception as error:
            raise PixmetricsError(f"{name} cannot be loaded: {one_line(error)[:200]}") from error
        if missing := faults["missing_keys"]:  # diffusers would leave them random
            raise PixmetricsError(f"the weights of {name} lack {min(missing)}")
        del self.model.encoder
        self.to(dtype=torch.float32, memory_format=torch.channels_last).eval()

    def forward(self, codes: Any) -> Any:
        config = self.model.config
        latents = codes / config.scaling_factor
        if config.get("latents_mean") and config.get("latents_std"):
            mean, sd = (codes.new_tensor(config[name])[:, None, None] for name in ("latents_mean", "latents_std"))
            latents = latents * sd + mean
        latents = latents + (config.get("shift_factor") or 0)
        blocks = latents.split(self.autoencoder.block(codes.shape[1:]))
        return torch.cat([self.model.decode(block).sample for block in blocks])


def _file(name: str, file: str) -> Path:
    """A hub's name may go on into a subfolder, as in ``owner/pipeline/vae``."""
    if Path(name).is_dir():
        require(Path(name, file).is_file(), f"{name} has no {file}")
        return Path(name, file)
    require(not Path(name).is_absolute() and not name.startswith("."), f"no such folder: {name!r}")
    owner, model, *folders = name.split("/")
    place, announce = "/".join([*folders, file]), file == _WEIGHTS
    return weights.from_hugging_face(name, f"{owner}/{model}", [place], "main", "codes.generator", announce)


def fetch_any(name: str) -> tuple[str, Path]:
    """The hash and the place of an autoencoder's or any other network's weights, once they are there."""
    if weights.is_transformers(name) and b'"_class_name"' in (path := _file(name, _CONFIGURATION)).read_bytes():
        return Autoencoder.of(name).sha256, path.parent
    return weights.sha256(path := weights.locate(name)), path
