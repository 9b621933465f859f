"""One self-contained HTML page of a search's best candidates."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from lenslib.cache import atomic
from lenslib.errors import BadFile
from lenslib.finders.views import GRIDS
from lenslib.report.pictures import View, data_uri, figure_picture, sky_link
from lenslib.searching.pieces import Options, Piece

SHOWN = {"quads": 96, "arcs": 96, "spectra": 24}
MARK = '<meta name="generator" content="lenslib">'
TEMPLATE = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(
    """<!doctype html>
<html lang="en"><head><meta charset="utf-8">"""
    + MARK
    + """
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>lenslib: {{ meta.search }} candidates</title>
<style>
body { font: 14px/1.4 system-ui, sans-serif; margin: 1.5rem; color: #222 }
main { display: grid; gap: 1.2rem; grid-template-columns: repeat(auto-fill, minmax(min({{ width }}px, 100%), 1fr)) }
figure { margin: 0 } img { width: 100%; display: block } figcaption, p { overflow-wrap: anywhere }
.doubt { color: #9a3c00 } .known { color: #005a8c }
</style></head><body>
<h1>The best {{ cards | length }} of the {{ meta.search }} search</h1>
<p>{% for line in summary %}{{ line }}<br>{% endfor %}</p>
<p>{{ legend }} A score of 0.5 or more is worth a look; it is not the chance of being a lens.</p>
<main>
{% for card in cards %}
<figure><img alt="{{ card.id }}" src="{{ card.picture }}">
<figcaption><b>{{ loop.index }}. {{ card.id }}</b><br>score {{ "%.3f" | format(card.score) }}
{% if card.double_score is defined %} · double {{ "%.2f" | format(card.double_score) }}{% endif %}
{% if card.link %} · <a href="{{ card.link }}" rel="noreferrer">sky viewer</a>{% endif %}
{% if card.known %}<br><span class="known">known: {{ card.known }}</span>{% endif %}
{% if card.unfamiliar %}<br><span class="doubt">unfamiliar: {{ card.unfamiliar }}</span>{% endif %}
{% if card.note %}<br>{{ card.note }}{% endif %}
</figcaption></figure>
{% endfor %}
</main>
<p>{% for name, value in meta.items() %}{{ name }}: {{ value }}{{ " · " if not loop.last }}{% endfor %}</p>
</body></html>
"""
)


def check_report(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise BadFile(path, "the report's name must end in .html")
    if path.exists() and (path.is_dir() or MARK.encode() not in path.read_bytes()[:200]):
        raise BadFile(path, "exists and is not a report of lenslib's, so it is not overwritten")


def _stamps(piece: Piece, rows: pd.DataFrame, options: Options) -> Iterator[Image.Image]:
    from lenslib.searching.images import Opened, grid_planes, open_piece

    grid = GRIDS[options.kind]
    objects = [
        (each, row)
        for each in open_piece(piece, options)
        for row in range(len((each.rows if isinstance(each, Opened) else each)["id"]))
    ]
    for opened, row in (objects[place] for place in rows["place"]):
        assert isinstance(opened, Opened)
        first = opened.layers[0]
        view = View.of(grid_planes(opened, slice(row, row + 1), grid), first, grid)
        yield Image.fromarray(np.concatenate([view.colour(), view.detail()], axis=1))


def _sheets(piece: Piece, rows: pd.DataFrame, _: Options) -> Iterator[Image.Image]:
    from lenslib.report.sheets import line_sheet
    from lenslib.searching.spectra import open_piece

    opened = open_piece(piece)
    for row in rows.itertuples():
        spectrum = opened.spectra(slice(row.place, row.place + 1))
        yield figure_picture(line_sheet(spectrum, row.z_lens, row.z_source, row.snr))


def write_report(
    path: Path,
    frame: pd.DataFrame,
    tasks: Sequence[Sequence[Piece]],
    options: Options,
    meta: Mapping[str, Any],
    summary: list[str],
) -> None:
    """`frame` is the first rows of `ranking.ranked_blocks`, whose pictures are read again through `tasks`."""
    best, is_spectra = frame.dropna(subset="score"), options.kind == "spectra"
    cards = best.to_dict("index")
    for (task, piece), rows in best.groupby(["task", "piece"]):
        for rank, picture in zip(
            rows.index, (_sheets if is_spectra else _stamps)(tasks[task][piece], rows, options), strict=True
        ):
            cards[rank] |= {"picture": data_uri(picture), "link": sky_link(cards[rank]["ra"], cards[rank]["dec"])}
    if is_spectra:
        legend = "Grey bands are the quasar's own lines, and red marks those of the proposed source."
    else:
        side = GRIDS[options.kind].size * GRIDS[options.kind].pixel_scale
        legend = f"Each is shown in colour and by its fine detail, {side:.0f}″ across, north up and east left."
    page = TEMPLATE.render(
        cards=list(cards.values()), meta=meta, summary=summary, legend=legend, width=900 if is_spectra else 280
    )
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
