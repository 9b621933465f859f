"""Running the notebooks with papermill."""

import ast
import fnmatch
import functools
import glob
import io
import json
import logging
import sys
import time
from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import jupytext
import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from lenslib import paths
from lenslib.cache import atomic
from lenslib.errors import LenslibError
from lenslib.fingerprint import digest
from lenslib.profiles import get_profile
from lenslib.report.index import write_index
from lenslib.report.ledger import read_ledger


def find_notebooks(patterns: Sequence[str] = ()) -> list[Path]:
    """The notebook sources that match, in order. A pattern is a leading number, a word of the name, or a glob."""
    notebooks = sorted((paths.home() / "notebooks").glob("[0-9]*.py"))
    if not notebooks:
        raise LenslibError(f"no notebooks in {paths.home() / 'notebooks'}; `lenslib init` copies them")
    chosen = set()
    for pattern in patterns or ["*"]:
        stem = Path(pattern).name.removesuffix(".py").removesuffix(".ipynb")
        wildcard = f"{stem}*" if stem[:1].isdigit() else f"*{stem}*"
        matches = [notebook for notebook in notebooks if fnmatch.fnmatch(notebook.stem, wildcard)]
        if not matches:
            raise LenslibError(
                f"no notebook matches {pattern!r}; there are {', '.join(each.stem for each in notebooks)}"
            )
        chosen.update(matches)
    return sorted(chosen)


def declared_parameters(notebook: Path) -> dict[str, Any]:
    """The names and defaults of the one cell tagged `parameters`, which may hold only literals."""
    cells = [cell for cell in jupytext.read(notebook).cells if "parameters" in cell.metadata.get("tags", [])]
    try:
        (cell,) = cells
        statements: list[Any] = ast.parse(cell.source).body
        return {statement.targets[0].id: ast.literal_eval(statement.value) for statement in statements}
    except (ValueError, AttributeError, SyntaxError) as error:
        raise LenslibError(f"{notebook}: needs one cell tagged `parameters`, of `name = literal` lines") from error


def _typed(name: str, text: str, default: Any) -> Any:
    try:
        return {"true": True, "false": False}[text.lower()] if isinstance(default, bool) else type(default)(text)
    except (ValueError, KeyError):
        raise LenslibError(f"parameter {name} takes {type(default).__name__} values, not {text!r}") from None


def _parameters(notebooks: list[Path], profile: str, given: Mapping[str, str]) -> dict[Path, dict[str, Any]]:
    """What to pass to each notebook: the profile, and those of the given parameters that it declares."""
    if "profile" in given:
        raise LenslibError("choose the profile with --profile")
    declared = {notebook: declared_parameters(notebook) for notebook in notebooks}
    known = {name for defaults in declared.values() for name in defaults} - {"profile"}
    if unknown := set(given) - known:
        raise LenslibError(
            f"unknown parameter {', '.join(sorted(unknown))}; these notebooks take {', '.join(sorted(known))}"
        )
    return {
        notebook: {"profile": profile}
        | {name: _typed(name, given[name], defaults[name]) for name in given if name in defaults}
        for notebook, defaults in declared.items()
    }


@functools.cache
def _packages() -> list[str]:
    return sorted(f"{package.name} {package.version}" for package in distributions())


def _inputs_digest(notebook: Path, parameters: dict[str, Any]) -> str:
    """Everything a notebook's results can depend on, files that its parameters name included."""
    home = paths.home()
    code = [
        *(file for file in paths.PACKAGE.rglob("*.*") if file.is_file() and "__pycache__" not in file.parts),
        *home.glob("data/*.?sv"),
        *home.glob("benchmarks/*.*"),
    ]
    named = [
        Path(match).resolve()
        for name, value in sorted(parameters.items())
        if isinstance(value, str) and value and name not in ("profile", "output")
        for path in [str(Path(value).expanduser())]
        for match in sorted({path, *glob.glob(path, recursive=True)})
    ]
    beside = [file.with_name(file.name.replace("coadd-", "redrock-")) for file in named]
    beside += [file.with_name(f"{file.stem}-grades") for file in named]
    output = str(Path(parameters.get("output") or home).resolve())
    texts = [np.fromfile(file, np.uint8) for file in [notebook, *sorted(code)]]
    return digest(texts, parameters, named, beside, output, paths.samples(), _packages())


def _outputs_digest(notebook: Path, profile: str, outputs: list[str]) -> str:
    executed = [paths.runs(profile) / f"{notebook.stem}.{kind}" for kind in ("ipynb", "html")]
    shows_all = notebook.stem.endswith("_ledger")
    rows = [row for row in read_ledger(profile) if shows_all or row["notebook"] == notebook.stem]
    return digest([*executed, *map(Path, outputs)], rows)


class _AboveProgressBar(io.TextIOBase):
    def write(self, text: str) -> int:
        tqdm.write(text.rstrip(), file=sys.stderr)
        return len(text)


def _execute(notebook: Path, parameters: dict[str, Any], executed: Path, timeout: int) -> str:
    """Run one notebook in a kernel of this interpreter. Returns where and why it failed, or empty text."""
    import papermill
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    class OwnKernel(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            # With no folders to search, "python3" is this interpreter, whatever kernels the user has registered.
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    source = jupytext.read(notebook)
    source.metadata.pop("jupytext", None)  # the executed copy is paired with nothing
    cause = ""
    try:
        papermill.execute_notebook(
            source,
            str(executed),
            parameters,
            kernel_name="python3",
            language="python",
            progress_bar={"desc": notebook.stem, "unit": "cell"},
            stderr_file=_AboveProgressBar(),
            execution_timeout=timeout,
            kernel_manager_class=OwnKernel,
            extra_arguments=["--log-level=ERROR"],
        )
    except papermill.PapermillExecutionError as error:
        cause = f"{error.ename}: {error.evalue}"
    except (TimeoutError, RuntimeError) as error:  # a cell ran too long, or the kernel died
        cause = f"{type(error).__name__}: {str(error).splitlines()[0]}"
    cells = [cell for cell in jupytext.read(executed).cells if cell.cell_type == "code"]
    started = [cell for cell in cells if cell.metadata.papermill.start_time]
    if not started or not (cause or len(started) < len(cells)):
        return cause
    first_line = started[-1].source.strip().partition("\n")[0]
    return f"cell {len(started)} ({first_line}): {cause or 'it stopped the notebook early'}"


def _run_one(notebook: Path, profile: str, parameters: dict[str, Any], force: bool) -> str:
    """Run a notebook unless it is up to date. Returns why it failed, or empty text."""
    executed = paths.runs(profile) / f"{notebook.stem}.ipynb"
    record_file = executed.with_suffix(".json")
    inputs = _inputs_digest(notebook, parameters)
    if record_file.exists() and not force:
        record = json.loads(record_file.read_text())
        if record.get("digests") == [inputs, _outputs_digest(notebook, profile, record["outputs"])]:
            print(f"{notebook.stem}: up to date")
            return ""

    from nbconvert import HTMLExporter

    record_file.unlink(missing_ok=True)
    start = time.perf_counter()
    failure = _execute(notebook, parameters, executed, get_profile(profile).cell_timeout)
    logging.getLogger("traitlets").setLevel(logging.ERROR)
    executed.with_suffix(".html").write_text(HTMLExporter().from_filename(str(executed))[0], encoding="utf-8")
    if failure or not record_file.exists():
        where = f"in {failure}" if failure else "to call run.finish()"
        record = {"outputs": [], "error": f"{notebook.stem} failed {where}\nsee {executed}"}
    else:
        record = json.loads(record_file.read_text())
        record["seconds"] = time.perf_counter() - start
        record["digests"] = [inputs, _outputs_digest(notebook, profile, record["outputs"])]
    with atomic(record_file) as scratch:
        scratch.write_text(json.dumps(record, indent=1))
    return record.get("error", "")


def run_notebooks(patterns: Sequence[str], profile: str, given: Mapping[str, str], *, force: bool = False) -> Path:
    """Run the matching notebooks in order, stopping at the first failure. Returns the HTML index."""
    get_profile(profile)
    plan = _parameters(find_notebooks(patterns), profile, given)
    paths.runs(profile).mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(paths.runs(profile) / "run.lock", timeout=0):
            for notebook, parameters in plan.items():
                failure = _run_one(notebook, profile, parameters, force)
                index = write_index(profile)
                if failure:
                    raise LenslibError(failure)
    except Timeout:
        raise LenslibError(f"another `lenslib run` is writing to {paths.runs(profile)}") from None
    return index
