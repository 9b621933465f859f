"""Digests of values, files and the source code that a function can reach."""

import ast
import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

import lenslib
from lenslib import paths
from lenslib.errors import LenslibError


def digest(*values: Any) -> str:
    """A hash that changes when a value, a named file, or code reachable from a function or dataclass changes."""
    hasher = hashlib.sha256()
    for piece in _pieces(values):
        hasher.update(piece.encode() + b"\0" if isinstance(piece, str) else piece)
    return hasher.hexdigest()[:20]


def _pieces(value: Any) -> Iterator[str | bytes]:
    if value is None or isinstance(value, str | int | float | range | np.generic):
        yield repr(value)
    elif isinstance(value, Path):
        samples = f"{paths.samples()}/"
        for file in sorted(value.rglob("*")) if value.is_dir() else [value]:
            status = file.stat() if file.is_file() else None
            if status and str(file).startswith(samples):  # pinned by checksums, so a fresh copy is the same
                yield f"{str(file).removeprefix(samples)} {status.st_size}"
            else:
                yield f"{file} {status and (status.st_size, status.st_mtime_ns)}"
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape}"
        yield value.tobytes()
    elif isinstance(value, Table):
        yield from _pieces({name: np.asarray(value[name]) for name in value.colnames})
    elif isinstance(value, Mapping):
        yield from _pieces(sorted(value.items()))
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}"
        for item in value:
            yield from _pieces(item)
    elif inspect.isclass(value) or inspect.isfunction(value):
        yield _source_digest(value.__module__, value.__qualname__.split(".")[0])
        yield value.__qualname__
    elif dataclasses.is_dataclass(value):
        yield from _pieces(
            [type(value), {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}]
        )
    else:
        raise TypeError(f"cannot key the cache on a {type(value).__name__}")


def _module_file(module: str) -> Path | None:
    package, *parts = module.split(".")
    base = paths.PACKAGE.joinpath(*parts)
    found = [file for file in (base / "__init__.py", base.with_suffix(".py")) if file.is_file()]
    return found[0] if package == "lenslib" and found else None


@functools.cache
def _statements(file: Path) -> list[ast.stmt]:
    """A module's statements without docstrings and annotations, so that rewording recomputes nothing."""
    if file.stat().st_mtime > lenslib.IMPORT_TIME + 1:
        raise LenslibError(f"{file} was edited after lenslib was imported: restart the kernel")
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
        for field in ("annotation", "returns"):
            if hasattr(node, field):
                setattr(node, field, ast.Constant(None))
    return tree.body


def _defined_names(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).split(".")[0] for alias in statement.names}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store}
    return set()


@functools.cache
def _source_digest(module: str, name: str) -> str:
    """Hash a definition, every definition in lenslib that it names in turn, and the tables of packages it uses."""
    if _module_file(module) is None:
        raise TypeError(f"{module}.{name} is not part of lenslib, so the cache cannot follow its source")
    texts: set[str] = set()
    seen: set[tuple[str, str]] = set()
    pending = [(module, name)]
    while pending:
        module, name = item = pending.pop()
        file = _module_file(module)
        if file is None or item in seen:
            continue
        seen.add(item)
        pending.append((f"{module}.{name}", "*"))  # the name may be a submodule
        if file.name == "__init__.py":
            texts |= {table.read_text(encoding="utf-8") for table in file.parent.glob("*.csv")}
        for statement in _statements(file):
            names = _defined_names(statement)
            if names and name != "*" and name not in names:
                continue
            if isinstance(statement, ast.ImportFrom):
                wanted = [alias.name for alias in statement.names if name in ("*", alias.asname or alias.name)]
                texts |= {f"{statement.module}.{imported}" for imported in wanted}
                pending += [(statement.module or "", imported) for imported in wanted]
                continue
            texts.add(ast.unparse(statement))
            for node in ast.walk(statement):
                if isinstance(node, ast.Name):
                    pending.append((module, node.id))
                elif isinstance(node, ast.ImportFrom):
                    pending += [(node.module or "", alias.name) for alias in node.names]
    return digest(sorted(texts))
