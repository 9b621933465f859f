"""What is already known at a position: lenscat's compilation, and SIMBAD. Both need the `catalogs` extra."""

import functools
from importlib.metadata import PackageNotFoundError, distribution

import pandas as pd
from astropy.coordinates import SkyCoord
from astropy.table import Table

SIMBAD = "https://simbad.cds.unistra.fr/simbad/sim-tap"


@functools.cache
def lenscat_frame() -> pd.DataFrame | None:
    """`name`, `ra`, `dec`, `grading` and `ref` of some 33,000 published lenses and candidates. None without lenscat."""
    try:
        file = distribution("lenscat").locate_file("lenscat/data/catalog.csv")
    except PackageNotFoundError:
        return None
    return pd.read_csv(str(file)).rename(columns={"RA [deg]": "ra", "DEC [deg]": "dec"}).fillna({"name": "", "ref": ""})


def lenscat() -> Table | None:
    return None if (frame := lenscat_frame()) is None else Table.from_pandas(frame)


def simbad(sky: SkyCoord, radius: float, service: str = SIMBAD) -> Table:
    """`main_id`, `otype`, `ra` and `dec` of SIMBAD's objects within `radius` arcsec. The positions are sent there."""
    from pyvo.dal import TAPService

    query = (
        "SELECT b.main_id, b.otype, b.ra, b.dec FROM basic AS b JOIN TAP_UPLOAD.ours AS o "
        f"ON CONTAINS(POINT('ICRS', b.ra, b.dec), CIRCLE('ICRS', o.ra, o.dec, {radius / 3600:.8f})) = 1"
    )
    return (
        TAPService(service).run_sync(query, uploads={"ours": Table({"ra": sky.ra.deg, "dec": sky.dec.deg})}).to_table()
    )
