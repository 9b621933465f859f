"""The grading widget. Python draws the page; the browser only reports keys and clicks, with the place that it shows."""

import getpass
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anywidget
import jinja2
import numpy as np
import traitlets
from IPython import get_ipython
from IPython.display import HTML

from lenslib.errors import LenslibError
from lenslib.grading.candidates import Ranked, key_of, read_candidates
from lenslib.grading.consensus import consensus
from lenslib.grading.grade_files import SCHEMES, Mark
from lenslib.grading.panels import BAR, SHOWN, Painter
from lenslib.grading.session import Session
from lenslib.report.pictures import sky_link
from lenslib.searching.search import Name

ASSETS = Path(__file__).with_name("assets")
TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, trim_blocks=True)
TAGS = {"images": ("ring", "spiral", "merger", "group", "artefact"), "spectra": ("own line", "sky line", "spike")}
TAG_KEYS = "qwerty"
PAGE, AHEAD = 24, 6  # candidates in a mosaic, and drawn ahead of a single view
MOST_STRETCH = 6  # steps of the square root of 2, either way


def _bar(kind: str) -> float:
    """The scale bar's length in per cent of a stamp."""
    return 100 * BAR / (SHOWN[kind].size * SHOWN[kind].pixel_scale) if kind in SHOWN else 0


class Grader(anywidget.AnyWidget):
    """Made by `grade`."""

    _esm = (ASSETS / "widget.js").read_text(encoding="utf-8")
    _css = (ASSETS / "widget.css").read_text(encoding="utf-8")
    page = traitlets.Unicode().tag(sync=True)

    def __init__(self, session: Session, painter: Painter, scheme: dict[str, str], tags: Sequence[str]) -> None:
        super().__init__()
        self.session, self._painter, self._scheme = session, painter, scheme
        self._tags = dict(zip(TAG_KEYS, tags, strict=False))
        self._stretch, self._is_mosaic = 0, False
        self._shown: list[int] = []
        self._spared: set[int] = set()  # from the mosaic's rejection, by a click or for want of a picture
        self.on_msg(lambda _, message, __: self.act(**message))
        self._show()

    def act(self, action: str, place: int, value: str = "") -> None:
        """Carry out a key or click that was made while `place` was shown."""
        problem = ""
        try:
            self._navigate(action, value)
            if not self._is_mosaic:
                self._edit(action, place, value)
            elif action == "spare":
                self._spared ^= {int(value)}
            elif action == "enter" and self._shown[:1] == [place]:  # never a page that was not yet seen
                self.session.change([each for each in self._shown if each not in self._spared], grade="0")
                self.session.move_on(self._shown[-1])
        except LenslibError as error:
            problem = str(error)
        self._show(problem)

    def _navigate(self, action: str, value: str) -> None:
        session = self.session
        if action in ("arrowleft", "arrowright"):
            step = (1 if action == "arrowright" else -1) * (PAGE if self._is_mosaic else 1)
            places = np.flatnonzero(~session.is_graded | (not self._is_mosaic))
            if len(places):
                session.place = int(places[np.clip(np.searchsorted(places, session.place) + step, 0, len(places) - 1)])
        elif action == "m":
            self._is_mosaic = not self._is_mosaic
            session.place = int(np.argmin(session.is_graded))
        elif action == "u":
            session.undo()
        elif action in ("+", "=", "-", "stretch"):
            wanted = int(value) if action == "stretch" else self._stretch + (-1 if action == "-" else 1)
            self._stretch = int(np.clip(wanted, -MOST_STRETCH, MOST_STRETCH))

    def _edit(self, action: str, place: int, value: str) -> None:
        if action.upper() in self._scheme:
            self.session.change([place], grade=action.upper())
            self.session.move_on(place)
        elif action in self._tags:
            self.session.change([place], tags=tuple(sorted({*self.session.mark(place).tags} ^ {self._tags[action]})))
        elif action == "comment":
            self.session.change([place], comment=" ".join(value.split()))

    def _show(self, problem: str = "") -> None:
        session = self.session
        if self._is_mosaic:
            places = session.ungraded(session.place, 2 * PAGE)
            self._shown, ahead = places[:PAGE], places[PAGE:]
        else:
            self._shown, ahead = [session.place], session.ungraded(session.place + 1, AHEAD)
        marks, upcoming = ([session.mark(place) for place in each] for each in (self._shown, ahead))
        panels = self._painter.panels(marks, upcoming, self._is_mosaic, 2 ** (self._stretch / 2))
        self._spared |= {place for place, each in zip(self._shown, panels, strict=True) if each.error}
        self.page = TEMPLATES.get_template("widget.html").render(
            cards=list(zip(self._shown, marks, panels, strict=True)),
            session=session,
            is_mosaic=self._is_mosaic,
            spared=self._spared,
            scheme=self._scheme,
            tags=self._tags,
            stretch=self._stretch,
            most_stretch=MOST_STRETCH,
            bar=_bar(session.kind),
            sky_link=sky_link,
            problem=problem,
        )


def grade(
    ranked: Ranked,
    folder: Name,
    *,
    grader: str = "",
    top: int | None = None,
    blind: bool = False,
    mocks: float = 0,
    seeing: float = 0.9,
    scheme: str = "",
    tags: Sequence[str] | None = None,
    **search: Any,
) -> Grader:
    """A widget for grading a search's table, or its file. It starts at the first candidate that you have not graded.

    folder: where grades are kept, each as it is given. Several graders may share it.
    grader: your name; by default your login.
    top: how many of the best to list; by default all.
    blind: shuffle them, and hide names and scores.
    mocks: with `blind`, add this share of hidden mock lenses, at the images' `seeing` (FWHM in arcsec).
    scheme: "0-3" or "A-B"; by default the first for images and the second for spectra.
    tags: up to six words to mark candidates with.
    search: `bands`, `pixel_scale` and `catalog`, where a CSV file has lost them.
    """
    candidates = read_candidates(ranked, **search)
    is_spectra = candidates["kind"][0] == "spectra"
    scheme = scheme.upper() or ("A-B" if is_spectra else "0-3")
    tags = TAGS["spectra" if is_spectra else "images"] if tags is None else tags
    if scheme not in SCHEMES or isinstance(tags, str) or len(tags) > len(TAG_KEYS):
        raise LenslibError(f"scheme is {' or '.join(SCHEMES)}, and tags a list of up to {len(TAG_KEYS)} words")
    session = Session(candidates, Path(folder).expanduser().absolute(), grader or getpass.getuser(), top, blind, mocks)
    return Grader(session, Painter(blind, seeing), SCHEMES[scheme], tags)


def gallery(ranked: Ranked, folder: Name, top: int = PAGE, **search: Any) -> HTML:
    """The best candidates with the consensus of their saved grades, as a page that needs no kernel."""
    candidates = read_candidates(ranked, **search)[:top].to_dict("records")
    verdicts = {key_of(row): row for row in consensus(folder).to_dict("records")}
    panels = Painter(False, 0).panels([Mark("", each) for each in candidates], [], small=True, gain=1)
    cards = [(each, verdicts.get(key_of(each)), drawn) for each, drawn in zip(candidates, panels, strict=True)]
    return HTML(TEMPLATES.get_template("gallery.html").render(cards=cards, bar=_bar(candidates[0]["kind"])))


def is_attended() -> bool:
    """Whether a person runs this kernel. Papermill and nbconvert tell it that no one can be asked for input."""
    kernel = getattr(get_ipython(), "kernel", None)
    return bool(kernel and kernel.get_parent()["content"].get("allow_stdin"))
