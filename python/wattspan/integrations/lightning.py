"""For `lightning.pytorch`: `Trainer(profiler=WattspanProfiler())`."""

from lightning.pytorch.callbacks import Callback
from lightning.pytorch.profilers import Profiler

from wattspan.integrations._lightning_actions import BatchCallbackMixin
from wattspan.integrations._profiler import ProfilerMixin

__all__ = ["WattspanProfiler"]
__dir__ = __all__.copy


class _BatchCallback(BatchCallbackMixin, Callback):
    pass


class WattspanProfiler(ProfilerMixin, Profiler):
    __doc__ = ProfilerMixin.__doc__
    _callback_type = _BatchCallback
