"""The ledger: each published claim beside our figure, with a computed verdict."""

import csv
from pathlib import Path

from filelock import FileLock

from lenslib import paths
from lenslib.cache import atomic

COLUMNS = ("claim", "published", "ours", "low", "high", "data", "verdict", "notebook", "figure")
DATA_KINDS = ("real", "injected", "simulated")
Row = dict[str, str]

EXPLANATION = """\
`low` to `high` is a 95% interval. `agrees`: it lies wholly within the claim's tolerance of the published value.
`higher`, `lower`: wholly beyond it. `inconclusive`: neither, or not measured in this run. `drawn`: a figure or table.
`needs-survey`: only the survey itself can test it. Agreement on simulated data is agreement on simulations only.
"""


def _read(path: Path) -> list[Row]:
    with open(path, encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def claims() -> dict[str, Row]:
    """The published claims by name, in the papers' order."""
    return {row["claim"]: row for row in _read(paths.home() / "data" / "CLAIMS.csv")}


def verdict(claim: Row, low: float, high: float, *, on_survey: bool) -> str:
    if not claim["published"]:
        return "drawn"
    if claim["needs_survey"] and not on_survey:
        return "needs-survey"
    published, tolerance = float(claim["published"]), float(claim["tolerance"])
    floor, ceiling = round(published - tolerance, 12), round(published + tolerance, 12)
    if low > ceiling:
        return "higher"
    if high < floor:
        return "lower"
    return "agrees" if floor <= low and high <= ceiling else "inconclusive"


def read_ledger(profile: str) -> list[Row]:
    path = paths.figures(profile) / "ledger.csv"
    return _read(path) if path.exists() else []


def update_ledger(profile: str, notebook: str, rows: list[Row]) -> None:
    """Replace this notebook's rows, and no others, in ledger.csv and its readable pages."""
    folder, published = paths.figures(profile), claims()
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "ledger.lock"):
        by_claim = {row["claim"]: row for row in read_ledger(profile) if row["notebook"] != notebook}
        by_claim |= {row["claim"]: row for row in rows}
        ledger = [by_claim[name] for name in published if name in by_claim]
        with atomic(folder / "ledger.csv") as scratch, open(scratch, "w", encoding="utf-8", newline="") as stream:
            writer = csv.DictWriter(stream, COLUMNS, lineterminator="\n")
            writer.writeheader()
            writer.writerows(ledger)
        page = f"# Ledger of the `{profile}` profile\n\n{EXPLANATION}\n{markdown_table(ledger, linked=True)}"
        with atomic(folder / "ledger.md") as scratch:
            scratch.write_text(page, encoding="utf-8")
        front = folder.parent if profile == "standard" else folder  # those are the figures that a visitor sees
        with atomic(front / "README.md") as scratch:
            scratch.write_text(_gallery(folder, front, published), encoding="utf-8")


def _gallery(folder: Path, front: Path, published: dict[str, Row]) -> str:
    """Every figure by paper: the paper's own in their order, then the others."""
    lines = [
        f"# Figures of the `{folder.name}` profile",
        "",
        f"Each has a PDF beside it. See also the [ledger]({folder.relative_to(front) / 'ledger.md'}).",
    ]
    parts = [*(folder / name.partition("-")[0] for name in published), *sorted(folder.iterdir())]
    for paper in dict.fromkeys(path for path in parts if path.is_dir()):
        lines += ["", f"## {paper.name}"]
        pictures = {f"{paper.name}-{file.stem}": file for file in sorted(paper.glob("[!.]*.png"))}
        for name in dict.fromkeys([*(name for name in published if name in pictures), *pictures]):
            caption = (
                "**{where}**: {what}".format(**published[name]) if name in published else f"**{pictures[name].stem}**"
            )
            lines += ["", caption, "", f"![{name}]({pictures[name].relative_to(front)})"]
    return "\n".join(lines) + "\n"


def markdown_table(rows: list[Row], *, linked: bool) -> str:
    """If `linked`, each row begins with its claim's name, as a link to its figure from the ledger's folder."""
    lines, published = (
        [("claim", "where", "what", "published", "ours (low to high)", "data", "verdict"), 7 * ("---",)],
        claims(),
    )
    for row in rows:
        claim = published[row["claim"]]
        ours = row["ours"] and f"{row['ours']} ({row['low']} to {row['high']})"
        link = f"[{row['claim']}]({row['figure']})"
        lines.append((link, claim["where"], claim["what"], row["published"], ours, row["data"], row["verdict"]))
    return "".join(f"| {' | '.join(cells[not linked :])} |\n" for cells in lines)
