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

    def time(self, engine: str) -> float:
        """The median of the rounds, with the digits that the table shows."""
        return float(f"{statistics.median(self.rounds[engine]):.3g}")

    def rival(self) -> str:
        return min((engine for engine in self.rounds if engine != "Redpoll"), key=self.time)

    def speed_up(self) -> float:
        return self.time(self.rival()) / self.time("Redpoll")

    def spread(self) -> tuple[float, float]:
        """The quartiles of the same ratio, taken within each round."""
        pairs = zip(self.rounds[self.rival()], self.rounds["Redpoll"], strict=True)
        lower, _, upper = statistics.quantiles(theirs / ours for theirs, ours in pairs)
        return lower, upper

    def line(self) -> str:
        cells = [f"{self.time(name):g}" if name in self.rounds else self.left_out.get(name, "") for name in ENGINES]
        lower, upper = self.spread()
        return table_line(
            self.model, str(self.threads), *cells, f"{self.speed_up():.2f}", f"{lower:.2f} to {upper:.2f}"
        )


def table_line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def table_head() -> str:
    titles = ["Model", "Threads", *ENGINES, "Speed-up", "Spread"]
    return table_line(*titles) + "\n" + table_line(*["---"] * len(titles))


def summary(rows: list[Row]) -> str:
    ratios = [row.speed_up() for row in rows]
    return (
        f"Speed-ups: geometric mean {statistics.geometric_mean(ratios):.2f}, median {statistics.median(ratios):.2f}, "
        f"from {min(ratios):.2f} to {max(ratios):.2f}"
    )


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
