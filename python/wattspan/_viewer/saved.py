"""The Timing tab as one file that needs no server and no network."""

from __future__ import annotations

import base64
import html
import re

from wattspan._viewer.assets import PLOTLY_STYLE, STATIC, plotly_gzipped, policy_hash
from wattspan._viewer.page import static_report
from wattspan._viewer.replies import Reply, encode, readable_timing

ENTRY = "saved.js"
STYLES = ["theme.css", "page.css", "timing.css"]
IMPORT = re.compile(r'^((?:import .*|\}) from ")\./([\w.]+)";$', re.MULTILINE)


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _modules() -> dict[str, str]:
    """An import map of the entry and all that it imports. A data URL has no folder to be relative
    to, so each import goes by a bare name."""
    urls: dict[str, str] = {}
    wanted = [ENTRY]
    while wanted:
        name = wanted.pop()
        if name not in urls:
            source = (STATIC / name).read_text(encoding="utf-8")
            wanted += [match[2] for match in IMPORT.finditer(source)]
            urls[name] = _data_url("text/javascript", IMPORT.sub(r'\1\2";', source).encode())
    return urls


def saved_page(data: Reply) -> str:
    """`data` is what ws_json_saved_page wrote."""
    data = {**data, "timing": readable_timing(data["timing"])}
    report = data["timing"]["report"]
    # Nothing in a script element may look like its end.
    embedded = encode(data).replace("<", "\\u003c")
    style = "".join((STATIC / name).read_text(encoding="utf-8") for name in STYLES)
    imports = encode({"imports": _modules()})
    start = f'import "{ENTRY}";'
    policy = (
        f"default-src 'none'; script-src {policy_hash(imports)} {policy_hash(start)} data: blob:; "
        f"style-src {policy_hash(style)} {PLOTLY_STYLE}; img-src data:; base-uri 'none'"
    )
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(report["name"] or report["id"])} · wattspan</title>
<link rel="icon" href="{_data_url("image/svg+xml", (STATIC / "icon.svg").read_bytes())}">
<style>{style}</style>
<body>
<noscript>{static_report(report, styled=False)}</noscript>
<script type="application/json" id="run-data">{embedded}</script>
<script type="text/plain" id="plotly">{base64.b64encode(plotly_gzipped()).decode()}</script>
<script type="importmap">{imports}</script>
<script type="module">{start}</script>
</body>
</html>
"""
