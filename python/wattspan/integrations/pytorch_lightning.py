"""For `pytorch_lightning`: `Trainer(profiler=WattspanProfiler())`."""

from pytorch_lightning.callbacks import Callback
from pytorch_lightning.profilers import Profiler

from wattspan.integrations._lightning_actions import BatchCallbackMixin
from wattspan.integrations._profiler import ProfilerMixin

__all__ = ["WattspanProfiler"]
__dir__ = __all__.copy


class _BatchCallback(BatchCallbackMixin, Callback):
    pass


class WattspanProfiler(ProfilerMixin, Profiler):
    __doc__ = ProfilerMixin.__doc__
    _callback_type = _BatchCallback
