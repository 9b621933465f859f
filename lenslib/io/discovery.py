"""Finding a search's input files, and which of them are bands of one image."""

import bisect
import glob
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from lenslib.errors import LenslibError

FITS = tuple(f"{name}{packing}" for name in (".fits", ".fit", ".fts") for packing in ("", ".gz", ".fz"))
PICTURES = (".png", ".jpg", ".jpeg")
ARRAYS = (".npy", ".npz", ".h5", ".hdf5")
TEXT_TABLES = (".csv", ".tsv", ".txt", ".dat", ".ecsv", ".vot", ".xml")
BANDS = "ugrizy"
REDSHIFT_PREFIXES = ("redrock-", "zbest-")

BAND_WORD = re.compile(rf"(?<![a-z0-9])[{BANDS}](?![a-z0-9])", re.I)
BAND_FOLDER = re.compile(rf"band[-_ ]?(\d|[{BANDS}])|[{BANDS}]([-_ ]?band)?", re.I)
# Words that mark a file or an extension as a companion of an image, and no picture of the sky.
COMPANION = re.compile(
    r"(?<![a-z])(var|variance|ivar|invvar|wht|wgt|wei|weights?|rms|err|sigma|masks?|msk|maskbits|flags?|psf|dq|nexp)(?![a-z])",
    re.I,
)


def has_ending(path: Path, endings: Sequence[str]) -> bool:
    return path.name.lower().endswith(tuple(endings))


def bare_name(path: Path) -> str:
    """A file's name without its format's ending."""
    ending = next((each for each in (*FITS, *PICTURES, *ARRAYS, *TEXT_TABLES) if has_ending(path, [each])), "")
    return path.name[: len(path.name) - len(ending)]


def is_redshift_file(path: Path) -> bool:
    """Whether DESI's naming marks this as a coadd's companion, which holds no spectra."""
    return path.name.startswith(REDSHIFT_PREFIXES)


def redshift_files(coadd: Path) -> list[Path]:
    """Where the redshifts of coadd-NAME may lie, in order of preference."""
    name = coadd.name.partition("-")[2].removesuffix(".gz")
    return [coadd.with_name(f"{prefix}{name}{ending}") for prefix in REDSHIFT_PREFIXES for ending in ("", ".gz")]


def find_files(*patterns: str | Path, endings: Sequence[str] = FITS) -> list[Path]:
    """Each named file, each match of a glob, and the files with these endings under each folder; sorted, each once."""
    found: dict[Path, Path] = {}
    for pattern in patterns:
        path = Path(pattern).expanduser()
        matches = [path] if path.exists() else [Path(match) for match in glob.glob(str(path), recursive=True)]
        files = [match for match in matches if not match.is_dir()]
        for folder in set(matches).difference(files):
            below = (file for file in folder.rglob("*") if has_ending(file, endings) and not file.is_dir())
            files += [
                file for file in below if not any(part.startswith(".") for part in file.relative_to(folder).parts)
            ]
        if not files:
            cause = f"holds no file ending in {', '.join(endings)}" if matches else "no such file or folder"
            raise LenslibError(f"{path.absolute()}: {cause}")
        for file in sorted(files):
            found.setdefault(file.resolve(), file.absolute())
    return sorted(found.values())


def image_companions(files: Sequence[Path]) -> set[Path]:
    """The weights, masks and PSFs: files so named, after a beginning that they share with an image."""
    words = {file: COMPANION.search(bare_name(file)) for file in files}
    images = [*sorted(file.name for file, word in words.items() if not word), ""]
    beginnings = {file: file.name[: word.start()].rstrip("_-. ") for file, word in words.items() if word}
    return {
        file
        for file, start in beginnings.items()
        if start and images[bisect.bisect_left(images, start, hi=len(images) - 1)].startswith(start)
    }


def _band_word(path: Path) -> re.Match | None:
    return [None, *BAND_WORD.finditer(bare_name(path))][-1]


def band_in_name(path: Path) -> str:
    """The band that a file's name or its folder's gives, as in tile_r_sci.fits; else empty."""
    word, folder = _band_word(path), BAND_FOLDER.fullmatch(path.parent.name)
    return (word[0] if word else re.sub(r"band|[^a-z]", "", folder[0].lower()) if folder else "").lower()


def name_without_band(path: Path) -> str:
    """What the files of one image's bands share, or their folder's name if that is nothing."""
    name, word = bare_name(path), _band_word(path)
    if word:
        name = name[: max(0, word.start() - 1)] + name[word.end() + (word.start() == 0) :]
    return name or path.parent.name


def band_group(file: Path) -> tuple[Path, ...]:
    """The one of `band_groups` that a file belongs to, found without listing its folder."""
    word, folders, names = _band_word(file), [file.parent], {file.name}
    if word:
        letters = BANDS.upper() if word[0].isupper() else BANDS
        names = {file.name[: word.start()] + letter + file.name[word.end() :] for letter in letters}
    if BAND_FOLDER.fullmatch(file.parent.name):
        folders = [folder for folder in file.parent.parent.iterdir() if BAND_FOLDER.fullmatch(folder.name)]
    present = {folder / name for folder in folders for name in names if (folder / name).is_file()}
    return next(group for group in band_groups(sorted(present | {file})) if file in group)


def band_groups(files: Iterable[Path]) -> list[tuple[Path, ...]]:
    """The files whose names differ only in the band, together. Their headers decide later whether they belong so."""
    groups: dict[object, list[Path]] = {}
    for file in files:
        folder = file.parent.parent if BAND_FOLDER.fullmatch(file.parent.name) else file.parent
        shared = (folder, name_without_band(file), file.name[len(bare_name(file)) :])
        groups.setdefault(shared if band_in_name(file) and not has_ending(file, PICTURES) else file, []).append(file)
    return [tuple(group) for group in groups.values()]
