"""Draws the figures of `bench --json FILE` as an SVG bar chart on standard output."""

import argparse
import json
from pathlib import Path

WIDTH, LEFT, RIGHT, BAR, GAP, TOP = 760, 70, 60, 13, 14, 62
LONGEST = 3.0  # seconds; a longer bar is cut, and keeps its figure

# Label, colour, the systems of which the fastest counts, and their figure.
SERIES = [
    ("pqfs, second read", "#08519c", ["pqfs"], "warm"),
    ("pqfs, first read", "#6baed6", ["pqfs"], "cold"),
    ("reader's own S3 client", "#e6a23c", ["direct", "direct-32"], "cold"),
    ("tuned rclone, first read", "#999999", ["rclone-lean"], "cold"),
]


def draw(results: dict[str, dict[str, dict[str, float]]], title: str) -> str:
    shapes = [f'<text x="10" y="20" font-size="14" font-weight="bold">{title}</text>']
    for index, (label, colour, _, _) in enumerate(SERIES):
        x = LEFT + 170 * index
        shapes.append(f'<rect x="{x}" y="34" width="11" height="11" fill="{colour}"/>')
        shapes.append(f'<text x="{x + 16}" y="44">{label}</text>')
    y = TOP
    for name, rows in results.items():
        shapes.append(f'<text x="{LEFT - 8}" y="{y + 2 * BAR}" text-anchor="end" font-size="13">{name}</text>')
        for _, colour, systems, figure in SERIES:
            if seconds := min((rows[system][figure] for system in systems if system in rows), default=0):
                width = min(seconds, LONGEST) / LONGEST * (WIDTH - LEFT - RIGHT)
                label = f"{'… ' * (seconds > LONGEST)}{seconds:.2f}"
                shapes.append(f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="{BAR - 1}" fill="{colour}"/>')
                shapes.append(f'<text x="{LEFT + width + 4:.0f}" y="{y + BAR - 3}">{label}</text>')
                y += BAR
        y += GAP
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" font-family="sans-serif" font-size="11">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    results = json.loads(parser.parse_args().figures.read_text())
    print(draw(results, "Seconds for a query over a simulated 1 Gbit/s link with 30 ms latency (shorter is better)"))
