"""The comparison's results, as a Markdown table and as a chart."""

import statistics
from dataclasses import dataclass
from html import escape

from engines import ENGINES


@dataclass
class Row:
    model: str
    threads: int
    rounds: dict[str, list[float]]  # Milliseconds, by engine.
    left_out: dict[str, str]  # Why, by engine.

    def speed_up(self) -> float:
        """Over the fastest peer. Ratios are taken within a round, since the machine's speed drifts between rounds."""
        ours = self.rounds["Redpoll"]
        return min(
            statistics.median(a / b for a, b in zip(theirs, ours, strict=True))
            for engine, theirs in self.rounds.items()
            if engine != "Redpoll"
        )

    def line(self) -> str:
        times = {engine: float(f"{statistics.median(rounds):.3g}") for engine, rounds in self.rounds.items()}
        cells = [f"{times[engine]:g}" if engine in times else self.left_out.get(engine, "") for engine in ENGINES]
        return table_line(self.model, str(self.threads), *cells, f"{self.speed_up():.2f}")


def table_line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def table_head() -> str:
    titles = ["Model", "Threads", *ENGINES, "Speed-up"]
    return table_line(*titles) + "\n" + table_line(*["---"] * len(titles))


def chart(rows: list[Row]) -> str:
    """An SVG picture with a bar for each row's speed-up."""
    left, top, pitch, span = 290, 40, 18, 380
    unit = span / max(1, *(row.speed_up() for row in rows))
    bottom = top + pitch * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {bottom + 10}" font-family="sans-serif" '
        'font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{left}" y="20" font-weight="bold">Speed-up over the fastest other engine</text>',
    ]
    for index, row in enumerate(rows):
        y, width = top + pitch * index, row.speed_up() * unit
        label = f"{row.model}, {row.threads} thread{'s' * (row.threads > 1)}"
        parts.append(
            f'<text x="{left - 8}" y="{y + 11}" text-anchor="end">{escape(label)}</text>'
            f'<rect x="{left}" y="{y}" width="{width:.0f}" height="14" '
            f'fill="{"#b3263c" if row.threads == 1 else "#e08a97"}"/>'
            f'<text x="{left + max(width, unit) + 6:.0f}" y="{y + 11}">{row.speed_up():.2f}</text>'
        )
    parts.append(f'<path d="M{left + unit:.0f} {top - 6}V{bottom + 2}" stroke="black" stroke-dasharray="3"/>')
    return "\n".join([*parts, "</svg>\n"])
