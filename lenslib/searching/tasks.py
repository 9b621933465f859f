"""Running a search's tasks on this machine's cores or on a Dask cluster, with the same code."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from lenslib.columns import Columns, joined
from lenslib.errors import LenslibError
from lenslib.finders.stored import Finder, load_finder
from lenslib.searching.pieces import Options, Piece
from lenslib.searching.workspace import Workspace, code_digest

MOST_THREADS = 4  # beyond which Python's own share of the work is the limit
TASKS_AHEAD = 512  # on a cluster
# Once glibc has freed a block this large, it reuses smaller ones. Mapping each anew would take a fifth of the time.
KEPT_MEMORY = 31 * 2**20


def score_task(task: Sequence[Piece], finder: Finder, options: Options) -> Columns:
    """The rows of all its pieces, each with the number of its `piece` and its `place` there."""
    if options.kind == "spectra":
        from lenslib.searching.spectra import score_spectra as score  # only this search needs numba
    else:
        from lenslib.searching.images import score_images as score  # type: ignore[assignment]

    parts = [joined(score(piece, finder, options)) for piece in task]
    counts = [len(part["id"]) for part in parts]
    return joined(parts) | {
        "piece": np.repeat(range(len(task)), counts),
        "place": np.concatenate([*map(np.arange, counts)]),
    }


def _score_on_worker(task: Sequence[Piece], model: Path | None, digests: tuple[str, str], options: Options) -> Columns:
    finder = load_finder(options.kind, model)
    if (finder.digest, code_digest()) != digests:
        raise LenslibError("a Dask worker has another version of lenslib or of the model")
    if unseen := [
        file for piece in task if not piece.status for file in piece.plain or piece.files if not os.path.lexists(file)
    ]:
        raise LenslibError(f"a Dask worker cannot see {unseen[0]}; the files must have the same paths on every machine")
    return score_task(task, finder, options)


@contextmanager
def _executor(scheduler: str) -> Iterator[tuple[Executor, int]]:
    """With the number of tasks to keep in hand."""
    if not scheduler:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        np.empty(KEPT_MEMORY, np.uint8)
        pool = ThreadPoolExecutor(min(cores, MOST_THREADS))
        try:
            with threadpool_limits(1, "blas"):
                yield pool, 3 * MOST_THREADS
        finally:
            pool.shutdown(cancel_futures=True)
        return
    try:
        from distributed import Client

        client = Client(scheduler, timeout=20, set_as_default=False)
    except ImportError:
        raise LenslibError("--scheduler needs Dask: install lenslib[dask]") from None
    except (OSError, ValueError) as error:
        raise LenslibError(f"no Dask scheduler answers at {scheduler}") from error
    with client:
        yield client.get_executor(pure=False), TASKS_AHEAD


def run_tasks(
    tasks: Sequence[Sequence[Piece]],
    finder: Finder,
    model: Path | None,
    options: Options,
    workspace: Workspace,
    scheduler: str,
    progress: bool,
) -> Iterator[Columns]:
    """Each task's rows, in order. Those that an earlier run finished are not computed again."""
    if scheduler:
        score = partial(_score_on_worker, model=model, digests=(finder.digest, code_digest()), options=options)
    else:
        score = partial(score_task, finder=finder, options=options)
    total = sum(len(piece) for task in tasks for piece in task)
    with (
        _executor(scheduler) as (executor, ahead),
        tqdm(total=total, unit=" objects", unit_scale=True, disable=not progress, delay=1, smoothing=0.05) as bar,
    ):
        waiting: deque[tuple[Sequence[Piece], Path, Future | Columns]] = deque()

        def finish() -> Columns:
            task, file, rows = waiting.popleft()
            if isinstance(rows, Future):
                workspace.keep(file, done := rows.result())
            else:
                done = rows
            bar.total += len(done["id"]) - sum(map(len, task))
            bar.update(len(done["id"]))
            return done

        for task in tasks:
            file = workspace.chunk_file(task)
            rows = workspace.recall(file)
            waiting.append((task, file, executor.submit(score, task) if rows is None else rows))
            while len(waiting) > ahead:
                yield finish()
        while waiting:
            yield finish()
