"""Two GPUs that are not there. Tensors stay on the CPU, say that they are on one, and can't be mixed, as under CUDA."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from accelerate import dispatch_model
from torch import Tensor
from torch.overrides import TorchFunctionMode, redispatch_function
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import _allowed_determinism_checks_to_fns

HOST = torch.device("cpu")
_ATEN = torch.ops.aten
_TAKE_HOST_INDICES = {_ATEN.index.Tensor, _ATEN.index_put.default, _ATEN.index_put_.default}
_TAKE_ONLY_A_SHAPE = {_ATEN.expand_as.default, _ATEN.view_as.default, _ATEN.reshape_as.default}
_MEMORY = 80 * 10**9


class DevicesMixed(BaseException):
    """No handler in a job may take it for a fault of the model."""


def device_of(tensor):
    """The storage holds it, so that views share it."""
    return getattr(tensor.untyped_storage(), "pretend_device", HOST)


def _put(tensor, device):
    tensor.untyped_storage().pretend_device = device
    return tensor


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


class _Operations(TorchDispatchMode):
    """An operation's tensors must be on one device, and its results are there too."""

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Nothing is compiled here, and the guard against that doubles the time.

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            if operation is _ATEN.copy_.default:
                return operation(*args, **kwargs)
            given = [args[0]] if operation in _TAKE_ONLY_A_SHAPE else [*args, *kwargs.values()]
            if operation in _TAKE_HOST_INDICES:
                given[1] = [index for index in _tensors(args[1]) if device_of(index) != HOST]
            # A single number on the host goes with any device.
            devices = {device for one in _tensors(given) if (device := device_of(one)) != HOST or one.ndim}
            if len(devices) > 1:
                raise DevicesMixed(f"{operation} got tensors on {sorted(map(str, devices))}")
            result = operation(*args, **kwargs)
            for device in devices - {HOST}:
                for tensor in _tensors([result]):
                    _put(tensor, device)
            return result


class _Moved(torch.autograd.Function):
    """A copy on another device, whose gradient comes back."""

    @staticmethod
    def forward(context, tensor, device):
        context.device = device_of(tensor)
        return _put(tensor.clone(), device)

    @staticmethod
    def backward(context, gradient):
        return _put(gradient.clone(), context.device), None


def _named(device):
    return torch.device("cuda", device) if isinstance(device, int) else torch.device(device)


def _moved(tensor, device):
    return tensor if device_of(tensor) == device else _Moved.apply(tensor, device)


def _to(tensor, *args, **kwargs):
    device, dtype = kwargs.pop("device", None), kwargs.pop("dtype", None)
    for value in args:
        if isinstance(value, Tensor):
            device, dtype = device_of(value), value.dtype
        elif isinstance(value, torch.dtype):
            dtype = value
        elif value is not None and not isinstance(value, bool):
            device = value
    cast = tensor.to(dtype or tensor.dtype, **kwargs)
    return cast if device is None else _moved(cast, _named(device))


def _as_array(tensor, *args, **kwargs):
    if device_of(tensor) != HOST:
        raise DevicesMixed(f"NumPy can't read a tensor on {device_of(tensor)}")
    return tensor.__array__(*args, **kwargs)


_ANSWERS = {
    Tensor.device.__get__: lambda tensor: tensor.device if tensor.is_meta else device_of(tensor),
    Tensor.is_cpu.__get__: lambda tensor: device_of(tensor) == HOST,
    Tensor.to: _to,
    Tensor.type_as: _to,
    Tensor.cpu: lambda tensor: _moved(tensor, HOST),
    Tensor.new_tensor: lambda tensor, *args, **kwargs: _put(tensor.new_tensor(*args, **kwargs), device_of(tensor)),
    Tensor.numpy: _as_array,
    Tensor.__array__: _as_array,
}


class _Names(TorchFunctionMode):
    """Answers the calls that name a device or ask for one, before torch would look for CUDA."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if answer := _ANSWERS.get(function):
            return answer(*args, **kwargs)
        if function in (Tensor.backward, torch.autograd.backward):
            with self:  # A checkpointed layer runs again in there.
                return redispatch_function(function, types, args, kwargs)
        if kwargs.get("device") is not None and (device := _named(kwargs["device"])).type != "meta":
            return _moved(function(*args, **kwargs | {"device": HOST}), device)
        return function(*args, **kwargs)


@contextmanager
def two_gpus():
    """Jobs see two GPUs."""
    answers = {"device_count": lambda: 2, "mem_get_info": lambda gpu: (_MEMORY, _MEMORY), "get_device_name": str}
    # Checkpointing notes a tensor's device inside an operation, where `_Names` does not answer.
    noted = patch.dict(_allowed_determinism_checks_to_fns, default=lambda one: (one.shape, one.dtype, device_of(one)))
    with patch.multiple(torch.cuda, **answers), noted, _Operations(), _Names():
        yield


def spread(model):
    """Put the second half of a model's decoder on the second GPU, with the hooks that loading would add."""
    decoder = model.get_decoder()
    later, head = [*decoder.layers[len(decoder.layers) // 2 :], decoder.norm], model.get_output_embeddings()
    if head.weight is not model.get_input_embeddings().weight:
        later.append(head)

    def parts(module, prefix):
        for name, child in module.named_children():
            if child not in later and set(later).intersection(child.modules()):
                yield from parts(child, f"{prefix}{name}.")
            else:
                yield prefix + name, f"cuda:{int(child in later)}"

    plan = dict(parts(model, ""))
    for name, device in plan.items():
        part = model.get_submodule(name)
        for tensor in [*part.parameters(), *part.buffers()]:
            _put(tensor, torch.device(device))
    return dispatch_model(model, plan, skip_keys=model._skip_keys_device_placement)
