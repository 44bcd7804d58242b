"""Making a loaded network fast, with no change to its values beyond rounding."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode

_AREA = 4 * 224 * 224  # pixels that one thread takes through a network at a time, so that its maps stay in cache
_USUAL_WIDTH = 16  # values in ResNet's widest layer, for each pixel of its input


def batch_size(images: Tensor, values_a_pixel: float = _USUAL_WIDTH) -> int:
    """How many of these (N, 3, H, W) inputs should go through together, given the network's widest layer."""
    area = images.shape[2] * images.shape[3]
    if images.is_cuda:
        return max(1, 16 * _AREA // area)
    room = _USUAL_WIDTH / min(max(values_a_pixel, 4), _USUAL_WIDTH)  # a narrow network reads its weights less often
    return max(1, int(torch.get_num_threads() * room * _AREA / area))


@contextlib.contextmanager
def output_sizes(network: nn.Module) -> Iterator[list[int]]:
    """How many values the convolutions and the linear layers give while this is open."""
    sizes: list[int] = []
    with contextlib.ExitStack() as hooks:
        for layer in (layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)):
            hooks.enter_context(layer.register_forward_hook(lambda _, __, output: sizes.append(output.numel())))
        yield sizes


def tune(network: nn.Module, trial: Callable[[], object]) -> bool:
    """Put the channels last, and pack the weights. False, and undone, if it then fails, as one with ``view`` can."""
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    can_pack = has_onednn and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    layers = [layer for layer in network.modules() if can_pack and _is_packable(layer)]
    kernels = [weight for weight in network.parameters() if weight.ndim == 4]
    for layer in layers:
        layer.forward = _Packed(layer)
    for weight in kernels:
        weight.data = weight.data.contiguous(memory_format=torch.channels_last)
    try:
        trial()
    except RuntimeError:
        for layer in layers:
            vars(layer).pop("forward", None)
        for weight in kernels:
            weight.data = weight.data.clone(memory_format=torch.contiguous_format)
        return False
    return True


def fold_batch_norms(network: nn.Module, trial: Callable[[], object]) -> None:
    """Fold each into the convolution before it, if a trial run shows that nothing else reads what passes between."""
    norms = [layer for layer in network.modules() if type(layer) is nn.BatchNorm2d and layer.track_running_stats]
    convolutions = [layer for layer in network.modules() if type(layer) is nn.Conv2d]
    if not norms or convolutions[0].weight.dtype != torch.float32:
        return
    makers, readers, calls = dict[Tensor, Any](), _Readers(), list[tuple[Any, Tensor]]()

    def note(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls.append((layer, inputs[0]))
        makers[output] = layer

    with contextlib.ExitStack() as hooks, readers:
        for layer in (*norms, *convolutions):
            hooks.enter_context(layer.register_forward_hook(note))
        trial()
    runs = Counter(layer for layer, _ in calls)
    for norm, between in calls:
        convolution = makers.get(between)
        is_pair = type(norm) is nn.BatchNorm2d and type(convolution) is nn.Conv2d
        if is_pair and convolution and readers.counts[between] == runs[norm] == runs[convolution] == 1:
            statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            convolution.weight, convolution.bias = fuse_conv_bn_weights(
                convolution.weight, convolution.bias, *statistics
            )
            norm.forward = nn.Identity().forward


class _Readers(TorchFunctionMode):  # type: ignore[misc]
    """Counts the operations that read each tensor's values."""

    def __init__(self) -> None:
        self.counts = Counter[Tensor]()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if not isinstance(result, int | torch.Size | torch.dtype | torch.device):
            given = [*args, *(kwargs or {}).values()]
            given += [item for each in given if isinstance(each, list | tuple) for item in each]
            self.counts.update(each for each in given if isinstance(each, Tensor))
        return result


def _is_packable(layer: Any) -> bool:
    is_plain = type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    is_known = (is_plain or type(layer) is nn.Linear) and "forward" not in vars(layer)
    return is_known and layer.weight.is_cpu and layer.weight.dtype == torch.float32


class _Packed:
    """A layer's ``forward`` by oneDNN, with the weights laid out for it once, as ``torch.compile`` would have it.

    torch itself lays them out at every call, and gives linear layers to MKL, which is slow on AMD's processors.
    These operations are private to torch. So the first call is checked against the layer's own ``forward``, which takes
    over for good if they are missing, fail or disagree, or if the layer is given other weights.
    """

    def __init__(self, layer: Any) -> None:
        self.layer, self.weight, self.is_checked = layer, layer.weight, False
        self.matrix: Tensor | None = None
        self.kernel: Tensor | None = None

    def __call__(self, input: Tensor) -> Any:
        layer = self.layer
        if self.is_checked and layer.weight is self.weight:
            return self._packed(input)
        expected = type(layer).forward(layer, input)
        with contextlib.suppress(Exception):
            found = self._packed(input)
            is_alike = layer.weight is self.weight and (found.shape, found.dtype) == (expected.shape, expected.dtype)
            if is_alike and (found - expected).norm() <= 1e-4 * expected.norm():
                self.is_checked = True
                return found
        del layer.forward
        return expected

    def _packed(self, input: Tensor) -> Any:
        layer, ops = self.layer, torch.ops.mkldnn
        if isinstance(layer, nn.Linear):
            return self._product(input)
        geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        if (input.shape[2:], layer.padding, layer.groups) == (layer.kernel_size, (0, 0), 1):  # as timm's VGG has fc6
            return self._product(input.flatten(1))[:, :, None, None]
        if self.kernel is None:
            self.kernel = ops._reorder_convolution_weight(layer.weight, *geometry, input.shape)
        return ops._convolution_pointwise(input, self.kernel, layer.bias, *geometry, "none", [], "")

    def _product(self, vectors: Tensor) -> Any:
        if self.matrix is None:
            self.matrix = torch.ops.mkldnn._reorder_linear_weight(self.layer.weight.flatten(1).contiguous())
        return torch.ops.mkldnn._linear_pointwise(vectors.contiguous(), self.matrix, self.layer.bias, "none", [], "")
