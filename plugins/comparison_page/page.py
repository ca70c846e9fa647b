"""Assembly of the page from its script, its style sheet and a report."""

import base64
import hashlib
import json
from importlib.resources import files

from rich.filesize import decimal

from acutance.nodes.comparison.report import Report, SettingReport

# The policy lets the page load nothing, and run only its own script. Users' text is only in the JSON.
_TEMPLATE = """\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; script-src '{script_hash}'; style-src '{style_hash}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Acutance comparison</title>
<style>{style}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="report">{report}</script>
<script>{script}</script>
</body>
</html>
"""


def format_page(report: Report) -> str:
    """Return the HTML of `report`, with all its images."""
    content = report.to_dict(has_images=True)
    for setting, values in zip(report.settings, content["settings"], strict=True):
        values["forecast"] = describe_forecast(setting)
    script, style = (files(__package__).joinpath(name).read_text(encoding="utf-8") for name in ("page.js", "page.css"))
    return _TEMPLATE.format(
        script=script,
        script_hash=_compute_policy_hash(script),
        style=style,
        style_hash=_compute_policy_hash(style),
        # Without `<`, no text can end the element or open a comment.
        report=json.dumps(content, default=_to_data_url).replace("<", "\\u003c"),
    )


def describe_forecast(setting: SettingReport) -> str:
    """Return the forecast for `setting`, as in "240 frames, about 25 min and 1.2 GB"."""
    seconds = setting.seconds
    if seconds < 300:
        duration = f"{max(seconds, 1):.0f} s"
    else:
        duration = f"{seconds / 60:.0f} min" if seconds < 100 * 60 else f"{seconds / 3600:.1f} h"
    frames = "1 frame" if setting.frame_count == 1 else f"{setting.frame_count} frames"
    return f"{frames}, about {duration} and {decimal(setting.bytes)}"


def _to_data_url(image: bytes) -> str:
    return f"data:image/webp;base64,{base64.b64encode(image).decode()}"


def _compute_policy_hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
