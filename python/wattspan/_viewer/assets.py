"""The files that a browser loads."""

from __future__ import annotations

import base64
import functools
import gzip
import hashlib
import importlib.resources
import re
from pathlib import Path

STATIC = Path(__file__).with_name("static")


def policy_hash(text: str) -> str:
    """The source by which a content security policy allows this inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


# plotly.js adds an empty style element, and then its rules one by one.
PLOTLY_STYLE = policy_hash("")


@functools.cache
def plotly_gzipped() -> bytes:
    script = (importlib.resources.files("plotly") / "package_data/plotly.min.js").read_bytes()
    # It also adds the styles of its maps, which the policy refuses, unless it finds this id.
    for name in re.findall(rb'getElementById\("([0-9a-f]{64})"\)', script):
        script = b'document.head.appendChild(document.createElement("meta")).id="%b";%b' % (
            name,
            script,
        )
    return gzip.compress(script, compresslevel=4, mtime=0)
