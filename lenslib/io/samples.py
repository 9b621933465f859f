"""The real samples: which files they are, whether they are here, and fetching them."""

import csv
from collections.abc import Sequence
from pathlib import Path

from lenslib import paths
from lenslib.errors import LenslibError

# What each paper's notebooks use. `lenslib fetch` takes these names as well as those of single folders.
GROUPS = {
    "arcs": (
        *("kids_wide_field", "kids_gri_example", "kids_psf_noise", "kids_dr4_r_candidates"),
        *("bologna_ground", "spacewarps_cfhtls"),
    ),
    "quads": ("des_galaxies", "legacy_quasar_groups", "om10", "sed_templates"),
    "spectra": (
        *("desi_andes", "desi_edr_mcarthur", "desi_fastspecfit", "desi_picca", "desi_quasarnp", "desi_specutils"),
        *("sdss_lowz_qso", "boss_picca", "boss_squeze", "eboss_plate10000"),
        *("desi_reference", "sed_templates", "redrock_templates", "hsc_quasars"),
    ),
}


def _listed(name: str) -> list[dict[str, str]]:
    with open(paths.home() / "data" / name, encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def sources(names: Sequence[str] = ()) -> list[dict[str, str]]:
    """`file`, `sha256` and `url` of every file in the named folders or groups; of all, if none is named."""
    rows = _listed("SOURCES.tsv")
    known = {row["file"].split("/")[0] for row in rows}
    wanted = {folder for name in names for folder in GROUPS.get(name, [name])} or known
    if unknown := wanted - known:
        raise LenslibError(
            f"no sample is named {', '.join(sorted(unknown))}; choose from {', '.join([*GROUPS, *sorted(known)])}"
        )
    return [row for row in rows if row["file"].split("/")[0] in wanted]


def sample_files(*names: str) -> list[Path]:
    """The files of the named samples. Empty unless all are present, since a part would give other numbers."""
    files = [paths.samples() / row["file"] for row in sources(names)]
    return files if all(file.is_file() for file in files) else []


def fetch(names: Sequence[str] = ()) -> None:
    """Download what is missing or damaged. One failure does not stop the other files."""
    import pooch
    from tqdm.auto import tqdm

    from lenslib.io import space_warps

    pooch.get_logger().setLevel("WARNING")
    failures, rows, originals = [], sources(names), []
    if any(row["file"].startswith(space_warps.FOLDER) for row in rows) and not space_warps.stamps_file().exists():
        originals = [
            row | {"file": f"{space_warps.FOLDER}/originals/{row['file']}"}
            for row in _listed("spacewarps_originals.tsv")
        ]
    for row in tqdm([*rows, *originals], desc="fetching", unit="file"):
        target = paths.samples() / row["file"]
        try:
            pooch.retrieve(row["url"], f"sha256:{row['sha256']}", target.name, target.parent)
        except ValueError:
            failures.append(f"{row['file']}: the download does not match its checksum")
        except OSError as error:
            failures.append(f"{row['file']}: {error}")
    if failures:
        listed = "\n".join(failures[:10])
        raise LenslibError(f"{len(failures)} files were not fetched; run the command again to retry them\n{listed}")
    if originals:
        space_warps.build_stamps([paths.samples() / row["file"] for row in originals], space_warps.stamps_file())
