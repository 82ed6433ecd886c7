"""Small bar charts as one SVG picture."""

from html import escape

WIDTH, LABEL, BAR, ROW = 420, 150, 210, 22


def bar_charts(charts, highlighted):
    """Two charts to a row; each maps a name to a number."""
    height = (max(map(len, charts.values())) + 2) * ROW
    size = f'width="{2 * WIDTH}" height="{(len(charts) + 1) // 2 * height + 10}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f'<rect {size} fill="#fff"/>',
    ]
    for place, (title, values) in enumerate(charts.items()):
        left, top = place % 2 * WIDTH + 10, place // 2 * height + 24
        parts.append(f'<text x="{left}" y="{top}" font-weight="bold">{escape(title)}</text>')
        for row, (name, value) in enumerate(values.items(), 1):
            y, length = top + row * ROW, round(BAR * value / max(values.values()))
            colour = "#b4233c" if name == highlighted else "#9aa3ad"
            parts += [
                f'<text x="{left}" y="{y}">{escape(name)}</text>',
                f'<path d="M{left + LABEL} {y - 4}h{length}" stroke-width="15" stroke="{colour}"/>',
                f'<text x="{left + LABEL + length + 5}" y="{y}">{value:.3g}</text>',
            ]
    return "\n".join([*parts, "</svg>\n"])
