"""Running a search's tasks on this machine's cores or on a Dask cluster, with the same code."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from multiprocessing import current_process
from pathlib import Path

import loky
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from lenslib.columns import Columns
from lenslib.errors import LenslibError
from lenslib.finders.stored import Finder, load_finder
from lenslib.searching.image_scores import score_images
from lenslib.searching.pieces import Options, Piece
from lenslib.searching.workspace import Workspace, code_digest

MOST_THREADS = 4  # beyond which Python's own share of the work is the limit
# Opening a file is all Python, so threads cannot share that work. A process takes as long to start as this many files.
MOST_PROCESSES, FILES_A_PROCESS = 16, 1000
TASKS_AHEAD = 512  # on a cluster
# Once glibc has freed a block this large, it reuses smaller ones. Mapping each anew would take a fifth of the time.
KEPT_MEMORY = 31 * 2**20

Submit = Callable[[Sequence[Piece]], Future]


def score_task(task: Sequence[Piece], finder: Finder, options: Options) -> Columns:
    """The rows of all its pieces, each with the number of its `piece` and its `place` there."""
    if options.kind == "spectra":
        from lenslib.searching.spectra import score_spectra  # only this search needs numba

        rows = score_spectra(task, finder)
    else:
        rows = score_images(task, finder, options)
    return rows | {"place": np.arange(len(rows["piece"])) - np.searchsorted(rows["piece"], rows["piece"])}


def _score_on_worker(task: Sequence[Piece], model: Path | None, digests: tuple[str, str], options: Options) -> Columns:
    finder = load_finder(options.kind, model)
    if (finder.digest, code_digest()) != digests:
        raise LenslibError("a worker has another version of lenslib or of the model")
    return score_task(task, finder, options)


def _if_visible(score: Callable[[Sequence[Piece]], Columns], task: Sequence[Piece]) -> Columns:
    if unseen := [
        file for piece in task if not piece.status for file in piece.plain or piece.files if not os.path.lexists(file)
    ]:
        raise LenslibError(f"a Dask worker cannot see {unseen[0]}; the files must have the same paths on every machine")
    return score(task)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _prepare_process(parent: int) -> None:
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()  # a killed search cannot stop it
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threadpool_limits(1, "blas")
    np.empty(KEPT_MEMORY, np.uint8)


@contextmanager
def _threads(score: Callable, count: int) -> Iterator[tuple[Submit, int]]:
    """Like the next two, with the number of tasks to keep in hand."""
    np.empty(KEPT_MEMORY, np.uint8)
    pool = ThreadPoolExecutor(count)
    try:
        with threadpool_limits(1, "blas"):
            yield partial(pool.submit, score), 3 * count
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _processes(score: Callable, count: int) -> Iterator[tuple[Submit, int]]:
    """Loky's, unlike those of the standard library, do not run the user's script again."""
    try:
        with loky.ProcessPoolExecutor(count, initializer=_prepare_process, initargs=(os.getpid(),)) as pool:
            yield partial(pool.submit, score), 3 * count
    except BrokenExecutor as error:
        raise LenslibError("a worker was killed, perhaps for lack of memory; the same command carries on") from error


@contextmanager
def _cluster(score: Callable, scheduler: str) -> Iterator[tuple[Submit, int]]:
    try:
        from distributed import Client

        client = Client(scheduler, timeout=20, set_as_default=False)
    except ImportError:
        raise LenslibError("--scheduler needs Dask: install lenslib[dask]") from None
    except (OSError, ValueError) as error:
        raise LenslibError(f"no Dask scheduler answers at {scheduler}") from error
    with client:
        yield partial(client.get_executor(pure=False).submit, partial(_if_visible, score)), TASKS_AHEAD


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
    total = files = 0
    for piece in chain.from_iterable(tasks):
        total, files = total + len(piece), files + len(piece.files) * (piece.rows is None and not piece.on_tile)
    elsewhere = partial(_score_on_worker, model=model, digests=(finder.digest, code_digest()), options=options)
    processes = min(loky.cpu_count(), MOST_PROCESSES, files // FILES_A_PROCESS)
    if scheduler:
        workers = _cluster(elsewhere, scheduler)
    elif processes > 1 and not current_process().daemon:  # a pool's own workers may start no others
        workers = _processes(elsewhere, processes)
    else:
        workers = _threads(partial(score_task, finder=finder, options=options), min(loky.cpu_count(), MOST_THREADS))
    with (
        workers as (submit, ahead),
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
            waiting.append((task, file, submit(task) if rows is None else rows))
            while len(waiting) > ahead:
                yield finish()
        while waiting:
            yield finish()
