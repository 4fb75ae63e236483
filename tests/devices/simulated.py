"""A CUDA GPU or an Apple GPU, stood in for on a CPU.

Every tensor stays in the host's memory, and its storage is marked if it is meant to be on the device. Python code is
told that device, so it takes the branches that it would take there, and a call that the device would refuse raises.
This shows that tensors are in the right place. It says nothing of the device's own kernels, nor of speed.
"""

import threading
from collections import Counter
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
import torch
from torch.autograd import Variable
from torch.nn.utils import clip_grad
from torch.overrides import TorchFunctionMode
from torch.utils import checkpoint
from torch.utils._pytree import tree_leaves

from tests.devices import simulated_cuda
from tlkit.engine import devices

Tensor, CPU = torch.Tensor, torch.device("cpu")
MEMORY = 16 * 2**30
READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "__contains__", "equal"}
SHAPED_BY_VALUES = {"nonzero", "masked_select", "unique", "bincount", "unique_consecutive"}
# These take tensors from both sides on a real device too.
TAKES_BOTH = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as", "lstm"}
TAKES_BOTH |= {"_pack_padded_sequence", "_pad_packed_sequence"}


def is_marked(tensor):
    return tensor.layout == torch.strided and getattr(tensor.untyped_storage(), "is_on_device", False)


def _tensors(values):
    return [x for x in tree_leaves(values) if isinstance(x, Tensor)]


class Device(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device, self.counts, self.own = torch.device(kind, 0), Counter(), threading.local()
        self.is_recording = self.refuses_waiting = False

    def _is_there(self, tensor):
        """What autograd makes in a backward pass has no mark."""
        return is_marked(tensor) or (getattr(self.own, "in_backward", False) and tensor.ndim > 0)

    def _placed(self, result, name):
        for tensor in _tensors(result):
            if self.device.type == "mps" and tensor.dtype == torch.float64:
                raise TypeError(f"{name}: MPS has no float64.")
            tensor.untyped_storage().is_on_device = True
        return result

    def _waits(self, name):
        self.counts["waits"] += 1
        if self.is_recording:
            raise RuntimeError(f"{name}: operation not permitted when stream is capturing")
        if self.refuses_waiting:
            raise RuntimeError(f"{name}: called a synchronizing CUDA operation")

    def _to(self, tensor, *args, copy=False, **kwargs):
        other = next((x for x in args if isinstance(x, Tensor)), None)
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        was_there = self._is_there(tensor)
        goes = self._is_there(other) if other is not None else was_there if device is None else device.type != "cpu"
        if device is not None and device.type == "meta":
            return tensor.to(*args, **kwargs)
        if goes != was_there and (self.is_recording or not non_blocking):
            self._waits("a copy between the host and the device")
        moved = tensor.to(dtype or tensor.dtype, copy=copy or goes != was_there)
        return self._placed(moved, "to") if goes else moved

    def _backward(self, func, args, kwargs):
        """A custom function's backward pass, and a layer that is run again, must see the device too."""
        engine = Variable._execution_engine

        def run_backward(*given, **named):
            with self, pytest.MonkeyPatch.context() as patch:
                patch.setattr(self.own, "in_backward", True, raising=False)
                return engine.run_backward(*given, **named)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Variable, "_execution_engine", SimpleNamespace(run_backward=run_backward))
            return func(*args, **kwargs)

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("to", "cpu", "type_as"):
            return self._to(*args, *[CPU] * (name == "cpu"), **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        if name == "_parse_to":
            return func(*args, **kwargs)
        kwargs = {key: value for key, value in kwargs.items() if key != "pin_memory"}
        given, wanted = _tensors((args, kwargs)), kwargs.get("device")
        there = [x for x in given if self._is_there(x)]
        goes = bool(there) if wanted is None else torch.device(wanted).type == self.device.type
        if not (there or goes):
            return func(*args, **kwargs)
        self._check(name, args, given, there)
        if name in ("tensor", "as_tensor", "new_tensor") and goes:
            self._waits("a copy between the host and the device") if name == "new_tensor" or not there else None
            func, args = (torch.Tensor.new_tensor, args) if name == "new_tensor" else (torch.tensor, args)
        kwargs = kwargs | ({"device": CPU} if wanted is not None and goes else {})
        if name in ("backward", "grad"):
            return self._placed(self._backward(func, args, kwargs), name)
        if name == "_flash_attention_forward":
            func = simulated_cuda.flash_attention
        result = func(*args, **kwargs)
        if name == "_pack_padded_sequence":  # Its sizes stay on the host.
            return self._placed(result[0], name), result[1]
        if name == "_pad_packed_sequence":
            return self._placed(result[0], name), result[1]
        stays = name in ("copy_", "view_as", "expand_as", "reshape_as") and not self._is_there(args[0])
        return self._placed(result, name) if goes and not stays else result

    def _attribute(self, func, tensor):
        name = func.__self__.__name__
        if not self._is_there(tensor):
            return func(tensor)
        kinds = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
        return kinds[name] if name in kinds else self._placed(func(tensor), name)

    def _check(self, name, args, given, there):
        if name in ("numpy", "__array__"):
            raise TypeError(f"Can't convert a {self.device} tensor to numpy.")
        is_indexing = name in ("__getitem__", "__setitem__")
        indices = tree_leaves(args[1]) if is_indexing else []
        on_host = [x for x in given if x.ndim > 0 and not self._is_there(x)]
        if on_host and name not in TAKES_BOTH and not all(any(x is y for y in indices) for x in on_host):
            raise RuntimeError(
                f"{name}: expected all tensors to be on the same device, but found {self.device} and cpu."
            )
        is_masking = any(isinstance(x, Tensor) and x.dtype == torch.bool for x in indices)
        has_list = is_indexing and any(isinstance(x, list) for x in (args[1] if type(args[1]) is tuple else args[1:2]))
        sized_by_values = name == "repeat_interleave" and len(given) > 1
        if name in READS | SHAPED_BY_VALUES or is_masking or has_list or sized_by_values:
            self._waits(name)
        elif on_host and (is_indexing or name == "copy_"):
            self._waits("a copy between the host and the device")


@contextmanager
def simulated(kind):
    """Make `kind` the device that jobs choose, in every thread. Yield the `Device`."""
    device, choose, start, begin = Device(kind), devices.choose_device, torch.autocast.__init__, threading.Thread.start
    grouped = clip_grad._group_tensors_by_device_and_dtype

    def start_with_device(thread):
        def run(own=thread.run):
            with device:
                own()

        thread.run = run
        begin(thread)

    def grouped_on_device(*given):
        return {(device.device, dtype): group for (_, dtype), group in grouped(*given).items()}

    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setattr(devices, "choose_device", lambda name: device.device if name in ("auto", kind) else choose(name))
        patch.setattr(threading.Thread, "start", start_with_device)
        # These two learn a tensor's device where no mode can answer.
        patch.setattr(clip_grad, "_group_tensors_by_device_and_dtype", grouped_on_device)
        patch.setitem(checkpoint._allowed_determinism_checks_to_fns, "default", lambda x: {"shape": x.shape})
        patch.setattr(torch.autocast, "__init__", lambda own, device_type, *x, **y: start(own, "cpu", *x, **y))
        for name in ("is_autocast_enabled", "get_autocast_dtype"):
            patch.setattr(torch, name, lambda *_, asked=getattr(torch, name): asked("cpu"))  # noqa: B008
        patch.setattr(torch, "Event", simulated_cuda.Event)
        patch.setattr(torch.backends.cudnn, "is_acceptable", lambda tensor: False)
        own = getattr(torch, kind)
        patch.setattr(own, "get_rng_state", lambda *_: torch.get_rng_state())
        patch.setattr(own, "set_rng_state", lambda state, *_: torch.set_rng_state(state))
        if kind == "cuda":
            simulated_cuda.install(patch, device, MEMORY)
        else:
            patch.setattr(own, "manual_seed", lambda seed: None)
            patch.setattr(own, "recommended_max_memory", lambda: MEMORY)
        yield stack.enter_context(device)
