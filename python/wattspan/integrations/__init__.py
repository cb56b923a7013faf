"""One line to time a framework's training loop. A framework is imported only by its own module.

from wattspan.integrations import timed                                # any iterable
from wattspan.integrations.lightning import WattspanProfiler           # lightning.pytorch
from wattspan.integrations.pytorch_lightning import WattspanProfiler   # pytorch_lightning
from wattspan.integrations.huggingface import WattspanCallback         # transformers
"""

from wattspan.integrations._iterable import timed

__all__ = ["timed"]
__dir__ = __all__.copy
