"""The HTML index of a profile's executed notebooks."""

import json
import os
from pathlib import Path
from urllib.parse import quote

import jinja2

from lenslib import paths
from lenslib.cache import atomic
from lenslib.report.ledger import COLUMNS, read_ledger

PAGE = jinja2.Template(
    """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>lenslib: {{ profile }}</title>
<style>
body { font: 15px system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
img { height: 9rem; max-width: 24rem; object-fit: contain; margin: .2rem; border: 1px solid #ddd }
td, th { padding: .15rem .6rem; text-align: left; border-bottom: 1px solid #eee }
pre { color: #a33; white-space: pre-wrap }
</style>
<h1>lenslib: the {{ profile }} profile</h1>
{% for notebook in notebooks %}
<h2><a href="{{ notebook.name }}.html">{{ notebook.name }}</a></h2>
{% if notebook.error %}<pre>{{ notebook.error }}</pre>{% endif %}
<p><a href="{{ notebook.name }}.ipynb">executed notebook</a>
{% if notebook.seconds %} · {{ notebook.seconds | round | int }} s · commit {{ notebook.commit }}{% endif %}</p>
{% for picture in notebook.pictures %}
<a href="{{ picture }}"><img src="{{ picture }}" alt="{{ picture }}"></a>{% endfor %}
{% endfor %}
<h2>Ledger</h2>
<table><tr>{% for column in columns %}<th>{{ column }}</th>{% endfor %}</tr>
{% for row in ledger %}<tr>{% for column in columns %}<td>{{ row[column] }}</td>{% endfor %}</tr>
{% endfor %}</table></html>
""",
    autoescape=True,
)


def write_index(profile: str) -> Path:
    folder = paths.runs(profile)
    notebooks = []
    for path in sorted(folder.glob("[0-9]*.json")):
        record = json.loads(path.read_text())
        if path.with_suffix(".html").exists():
            pictures = [quote(os.path.relpath(file, folder)) for file in record["outputs"] if file.endswith(".png")]
            notebooks.append(record | {"name": path.stem, "pictures": pictures})
    with atomic(folder / "index.html") as scratch:
        page = PAGE.render(profile=profile, notebooks=notebooks, columns=COLUMNS[:-2], ledger=read_ledger(profile))
        scratch.write_text(page, encoding="utf-8")
    return folder / "index.html"
