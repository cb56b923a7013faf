"""The installed CPU build of torch, made to look like a CUDA one over the stand-in driver.

`make rehearse-gpu` puts this folder on PYTHONPATH. Tensors stay on the CPU, and a matrix product
is only 3 ms in the stand-in's queue.
"""

import contextlib
import functools
import importlib
import runpy
import sys
from pathlib import Path

_here = Path(__file__).resolve().parent
_path = sys.path.copy()
sys.path[:] = [folder for folder in _path if Path(folder).resolve() != _here]
del sys.modules["torch"]
torch = importlib.import_module("torch")
sys.path[:] = _path

gpu = runpy.run_path(str(_here.parent / "torch.py"))["launch"].__globals__
driver = gpu["driver"]


def _on_the_cpu(make):
    @functools.wraps(make)
    def made(*shape, device=None, **options):
        if device == "cuda":
            gpu["use"]()
        return make(*shape, device=None if device == "cuda" else device, **options)

    return made


def _multiply(first, second, out=None):
    gpu["launch"](0.003)
    return first if out is None else out


class Event:
    def __init__(self, enable_timing):
        self.time = None

    def record(self):
        self.time = gpu["launch"](0)

    def elapsed_time(self, stop):
        return (stop.time - self.time) * 1e3


class CUDAGraph:
    """The one graph of the tests adds 1 to a tensor."""

    def capture_begin(self):
        driver.stand_in_cuda_begin_capture(gpu["stream"])
        self._add = torch.Tensor.__iadd__
        torch.Tensor.__iadd__ = lambda tensor, amount: self._capture(tensor, amount)

    def _capture(self, tensor, amount):
        self.replay = lambda: (gpu["launch"](1e-4), tensor.add_(amount))
        return tensor

    def capture_end(self):
        torch.Tensor.__iadd__ = self._add
        assert driver.stand_in_cuda_end_capture()


@contextlib.contextmanager
def _on_stream(stream):
    before, gpu["stream"] = gpu["stream"], stream
    yield
    gpu["stream"] = before


torch.version.cuda = "stand-in"
torch.mm = _multiply
for _name in ("empty", "randn", "zeros"):
    setattr(torch, _name, _on_the_cpu(getattr(torch, _name)))
torch.nn.Module.cuda = lambda module: module
# Small enough for a CPU to take a step in milliseconds.
torch.nn.TransformerEncoderLayer = lambda *sizes, **options: torch.nn.PReLU()
vars(torch._C).update(vars(gpu["_C"]))
vars(torch.cuda).update(
    vars(gpu["cuda"]),
    init=gpu["cuda"].current_device,
    get_device_name=lambda device=0: "Stand-in",
    is_current_stream_capturing=lambda: False,
    Event=Event,
    CUDAGraph=CUDAGraph,
    Stream=lambda: 2,
    stream=_on_stream,
)
