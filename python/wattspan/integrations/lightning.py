"""For `lightning.pytorch`: `Trainer(profiler=WattspanProfiler())`."""

from lightning.pytorch.callbacks import Callback
from lightning.pytorch.profilers import Profiler

from wattspan.integrations._profiler import ProfilerMixin

__all__ = ["WattspanProfiler"]
__dir__ = __all__.copy


class WattspanProfiler(ProfilerMixin, Profiler):
    __doc__ = ProfilerMixin.__doc__
    _callback_type = Callback
