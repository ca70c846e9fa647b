"""A mock CUDA GPU, which computes on the CPU but enforces torch's rules on mixing devices.

It exercises the GPU code paths, and counts transfers and synchronisations. Convolutions in float16 accumulate in
float32 and round their results, as tensor cores do. It cannot reproduce a GPU's other rounding, memory or speed.
"""

from collections import Counter
from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda")
# These accept tensors from both devices, and return results on the device of the first.
_CROSS_DEVICE_FUNCTIONS = {
    "copy_",
    "__setitem__",
    "__getitem__",
    "__set__",
    "expand_as",
    "_has_compatible_shallow_copy_type",
}
_GPU_PROPERTIES = {"device": CUDA, "is_cpu": False, "is_cuda": True}
# These make the host wait, because their result, its size, or an error check depends on a tensor's values.
_SYNCHRONISING_FUNCTIONS = {
    *("item", "tolist", "__bool__", "__float__", "__int__", "__index__", "__contains__", "equal", "allclose"),
    *("nonzero", "argwhere", "masked_select", "unique", "bincount", "repeat_interleave"),
    *("linalg_cholesky", "linalg_solve", "linalg_inv", "linalg_lstsq", "linalg_eigh", "linalg_svd"),
}


def install_mock_driver(monkeypatch, total_bytes=2**36):
    """Make torch's queries report one supported GPU with `total_bytes` of memory."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_90"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=total_bytes))


def _is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


def _list_tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _mark_device(result, *, is_on_gpu):
    for tensor in _list_tensors(result):
        tensor.untyped_storage().is_on_gpu = is_on_gpu
    return result


def _move_tensor(function, arguments, options):
    """Call `function`, which is `Tensor.to` or `Tensor.cpu`, and copy its result if that changes device."""
    tensor, *other_arguments = arguments
    is_on_gpu = function.__name__ == "to" and _is_on_gpu(tensor)
    for index, argument in enumerate(other_arguments):
        if isinstance(argument, torch.Tensor):
            is_on_gpu = _is_on_gpu(argument)
        elif isinstance(argument, str | torch.device):
            is_on_gpu = torch.device(argument).type == "cuda"
            other_arguments[index] = "cpu"
    result = function(tensor, *other_arguments, **options)
    return _mark_device(result if is_on_gpu == _is_on_gpu(tensor) else result.clone(), is_on_gpu=is_on_gpu)


def _list_events(name, arguments, options):
    """Return the transfers and synchronisations of a call, apart from those of `_move_tensor`."""
    is_first_on_gpu = bool(arguments) and isinstance(arguments[0], torch.Tensor) and _is_on_gpu(arguments[0])
    if name in ("tensor", "as_tensor"):
        is_for_gpu = torch.device(options.get("device") or "cpu").type == "cuda"
        return ["upload", "synchronisation"] if is_for_gpu and not is_first_on_gpu else []
    events = []
    if name in ("copy_", "__setitem__"):
        source = arguments[-1]
        if isinstance(source, torch.Tensor) and _is_on_gpu(source) != is_first_on_gpu:
            events += ["upload" if is_first_on_gpu else "download", "synchronisation"]
    if not is_first_on_gpu:
        return events
    if name in ("__getitem__", "__setitem__"):
        for index in arguments[1] if isinstance(arguments[1], tuple) else [arguments[1]]:
            if isinstance(index, list) or (isinstance(index, torch.Tensor) and not _is_on_gpu(index)):
                events += ["upload", "synchronisation"]
            elif isinstance(index, torch.Tensor) and (index.dtype == torch.bool or not index.dim()):
                events.append("synchronisation")
    if name == "new_tensor":
        events += ["upload", "synchronisation"]
    return events + (["synchronisation"] if name in _SYNCHRONISING_FUNCTIONS else [])


class MockGpu(TorchFunctionMode):
    """Active on the thread that enters it. `call_count` is the number of torch calls that ran on the GPU.

    `counts` has the numbers of each `upload`, `download` and `synchronisation`, and of each `float16 convolution`.
    """

    def __init__(self):
        super().__init__()
        self.call_count = 0
        self.counts = Counter()

    def __torch_function__(self, function, _types, arguments=(), options=None):
        options = dict(options or {})
        name = function.__name__
        tensors = _list_tensors((arguments, options))
        is_first_on_gpu = bool(tensors) and _is_on_gpu(tensors[0])
        self.counts.update(_list_events(name, arguments, options))
        if options.pop("pin_memory", False):
            result = function(*arguments, **options)
            result.untyped_storage().is_mock_pinned = True
            return result
        if name == "__get__" and is_first_on_gpu and function.__self__.__name__ in _GPU_PROPERTIES:
            return _GPU_PROPERTIES[function.__self__.__name__]
        if name in ("numpy", "__array__") and is_first_on_gpu:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("to", "cpu"):
            result = _move_tensor(function, arguments, options)
            if _is_on_gpu(result) != is_first_on_gpu:
                is_pinned = getattr(tensors[0].untyped_storage(), "is_mock_pinned", False)
                self.counts["download" if is_first_on_gpu else "upload"] += 1
                self.counts.update([] if is_pinned and options.get("non_blocking") else ["synchronisation"])
            return result
        if name == "_parse_to":
            return function(*arguments, **options)
        if options.get("device") is not None:
            is_on_gpu = torch.device(options["device"]).type == "cuda"
            return _mark_device(function(*arguments, **options | {"device": "cpu"}).clone(), is_on_gpu=is_on_gpu)

        is_cross_device = name in _CROSS_DEVICE_FUNCTIONS
        if not (is_first_on_gpu if is_cross_device else any(map(_is_on_gpu, tensors))):
            return function(*arguments, **options)
        # A scalar on the CPU may be combined with a tensor on any device.
        if not is_cross_device and any(tensor.dim() and not _is_on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        self.call_count += 1
        if name == "conv2d" and tensors[0].dtype == torch.float16:
            if any(tensor.dtype != torch.float16 for tensor in tensors):
                raise RuntimeError("conv2d: the input is float16, and the weight or the bias is not")
            self.counts["float16 convolution"] += 1
            widened = [each.float() if isinstance(each, torch.Tensor) else each for each in arguments]
            return _mark_device(function(*widened, **options).half(), is_on_gpu=True)
        return _mark_device(function(*arguments, **options), is_on_gpu=True)
