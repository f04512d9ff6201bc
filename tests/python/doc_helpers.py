"""The snippets of the manual."""

import re

from onnx_helpers import ROOT


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
