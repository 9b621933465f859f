"""A finder on disk: a folder of ONNX networks, and a card that says what they are and how to read their outputs."""

import functools
import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lenslib.errors import BadFile, LenslibError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # else importing it reports to its makers

import onnxruntime

SHIPPED = Path(__file__).parent / "weights"
FORMAT = 1
NETWORKS = {"quads": ("screen", "judge"), "spectra": ("judge",), "arcs": ("screen", "judge")}


@dataclass(frozen=True)
class Finder:
    """`card["offsets"]` are the logits that become a score of 0.5. `digest` identifies the weights and those."""

    kind: str
    folder: Path
    card: dict[str, Any]
    digest: str
    sessions: dict[str, Any]

    def logits(self, network: str, inputs: np.ndarray) -> np.ndarray:
        """(n, outputs), positive where the score is above 0.5."""
        offsets = np.array(self.card["offsets"], np.float32)
        if not len(inputs):
            return np.zeros((0, len(offsets)), np.float32)
        return run(self.sessions[network], inputs)[0] - offsets


def run(session: Any, inputs: np.ndarray) -> list[np.ndarray]:
    return session.run(None, {session.get_inputs()[0].name: np.ascontiguousarray(inputs)})


@functools.lru_cache(16)
def session_of(network: bytes) -> Any:
    """On one thread, since a search runs several batches at once. From bytes, so that it can name no other file."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])


def load_finder(kind: str, folder: os.PathLike[str] | str | None = None) -> Finder:
    """The finder in `folder`, or the one that ships."""
    if kind not in NETWORKS:
        raise LenslibError(f"there is no search named {kind!r}; choose from {', '.join(NETWORKS)}")
    folder = Path(folder).expanduser().absolute() if folder else SHIPPED / kind
    try:
        card = json.loads((folder / "card.json").read_text(encoding="utf-8"))
        if card["format"] > FORMAT:
            raise BadFile(folder, "was made by a later version of lenslib")
        if card["kind"] != kind:
            raise BadFile(folder, f"is a finder for {card['kind']}, not {kind}")
        networks = {name: (folder / f"{name}.onnx").read_bytes() for name in NETWORKS[kind]}
        digest = hashlib.sha256(b"".join([*networks.values(), repr(card["offsets"]).encode()])).hexdigest()[:12]
        return Finder(kind, folder, card, digest, {name: session_of(network) for name, network in networks.items()})
    except LenslibError:
        raise
    except Exception as error:  # the runtime has its own types
        cause = f"no {Path(error.filename).name}" if isinstance(error, OSError) else "its files are damaged"
        raise BadFile(folder, f"is not a finder's folder: {cause}") from error


def write_card(folder: Path, kind: str, offsets: list[float], **facts: Any) -> None:
    card = {"format": FORMAT, "kind": kind, "offsets": offsets} | facts
    (folder / "card.json").write_text(json.dumps(card, indent=1) + "\n", encoding="utf-8")
