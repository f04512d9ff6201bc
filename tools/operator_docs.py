"""Write the tables of docs/operators.md from the importers' own. The text around them is kept."""

import re
import textwrap
from pathlib import Path

from redpoll import _native

PATH = Path(__file__).parent.parent / "docs/operators.md"


def render() -> str:
    tables = _native.operators()

    def table(match: re.Match[str]) -> str:
        names = tables[match[1]]
        groups = sorted({name.rpartition(".")[0] for name in names})
        paragraphs = []
        for group in groups:
            members = [name.rpartition(".")[2] for name in names if name.rpartition(".")[0] == group]
            title = f"`{group}`" if group else "Standard"
            paragraphs.append(textwrap.fill(f"**{title}** ({len(members)}): {', '.join(members)}.", 120))
        return "\n\n".join([f"<!-- generated: {match[1]} -->", *paragraphs, "<!-- end -->"])

    return re.sub(r"<!-- generated: (\w+) -->.*?<!-- end -->", table, PATH.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    PATH.write_text(render())
