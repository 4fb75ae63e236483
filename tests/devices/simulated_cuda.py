"""The parts of `torch.cuda` that tlkit uses, and its kernel for attention, on a CPU."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


def flash_attention(query, key, value, bounds, key_bounds, longest, key_longest, dropout, *flags, **options):
    """Attention within the `bounds`, by plain products."""
    if query.dtype not in (torch.float16, torch.bfloat16) or bounds.dtype != torch.int32 or query.stride(-1) != 1:
        raise RuntimeError("FlashAttention only supports fp16 and bf16, with bounds in int32.")
    with torch.autocast("cpu", enabled=False):
        tokens = torch.arange(len(query))
        windows = torch.searchsorted(bounds.long(), tokens, right=True) - 1
        is_read = tokens - bounds.long().index_select(0, windows) < longest  # The kernel reads no further.
        allowed = (windows[:, None] == windows) & is_read
        if (reach := options.get("window_size_left")) is not None:
            allowed &= (tokens[:, None] - tokens).abs() <= reach
        q, k, v = (x.float().transpose(0, 1) for x in (query, key, value))
        weights = (q @ k.mT * options["scale"]).masked_fill(~allowed, -torch.inf).softmax(-1)
        return ((torch.nn.functional.dropout(weights, dropout) @ v).transpose(0, 1).to(query.dtype).contiguous(),)


class Graph(TorchDispatchMode):
    """Keeps each operation with its tensors. As on a GPU, recording changes nothing, and a replay runs no Python."""

    def __init__(self):
        super().__init__()
        self.steps, self.before = [], {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, schema = kwargs or {}, func._schema
        for argument, value in zip(schema.arguments, args, strict=False):
            for tensor in tree_leaves(value) if argument.alias_info and argument.alias_info.is_write else ():
                storage = tensor.untyped_storage()
                self.before.setdefault(storage.data_ptr(), (storage, storage.clone()))
        given = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
        result = func(*args, **kwargs)
        if not (func.is_view or torch.Tag.inplace_view in func.tags):
            self.steps.append((func, *given, tree_map_only(torch.Tensor, torch.Tensor.detach, result)))
        return result

    def replay(self):
        with torch._C.DisableTorchFunction(), torch.no_grad(), torch.autocast("cpu", enabled=False):
            for func, args, kwargs, kept in self.steps:
                for old, new in zip(tree_leaves(kept), tree_leaves(func(*args, **kwargs)), strict=True):
                    if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                        old.copy_(new)


class Event:
    def __init__(self, *_, **__):
        self.record = self.synchronize = lambda *_: None


class Generator:
    """Dropout draws from the host's generator here."""

    def __init__(self, state=None):
        self._state = state

    def get_state(self):
        return torch.get_rng_state() if self._state is None else self._state

    def set_state(self, state):
        torch.set_rng_state(state)

    def clone_state(self):
        return Generator(self.get_state())

    def graphsafe_set_state(self, other):
        self.set_state(other.get_state())

    def manual_seed(self, seed):
        torch.default_generator.manual_seed(seed)


def install(patch, device, memory):
    @contextmanager
    def record(graph, **options):
        random, device.is_recording = torch.get_rng_state(), True
        device.counts["recordings"] += 1
        try:
            with graph:
                yield
        finally:
            device.is_recording = False
            torch.set_rng_state(random)
            for storage, old in graph.before.values():
                storage.copy_(old)

    stream = SimpleNamespace(wait_stream=lambda other: None, record_event=Event)
    parts = {
        "CUDAGraph": Graph,
        "graph": record,
        "graph_pool_handle": lambda: None,
        "Stream": type("Stream", (), {"__new__": lambda *_: stream}),
        "current_stream": lambda *_: stream,
        "stream": nullcontext,
        "device": nullcontext,
        "synchronize": lambda *_: None,
        "default_generators": [Generator()],
        "get_device_name": lambda *_: "Simulated GPU",
        "get_device_capability": lambda *_, **__: (8, 0),
        "get_device_properties": lambda *_: SimpleNamespace(total_memory=memory),
        "get_sync_debug_mode": lambda: "error" if device.refuses_waiting else "default",
        "set_sync_debug_mode": lambda mode: setattr(device, "refuses_waiting", mode == "error"),
    }
    for name, part in parts.items():
        patch.setattr(torch.cuda, name, part)
