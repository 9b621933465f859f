"""Cuts on a KiDS DR4 catalogue (Grespan et al. 2024, Sects. 2 and 3.2). Each gives a mask of its rows."""

import numpy as np
from astropy.table import Table

MAX_REDSHIFT = 0.8


def target_cuts(catalogue: Table) -> dict[str, np.ndarray]:
    """TEGLIE's cuts by name, in order. The one on MASK is in the authors' code but not in the paper."""
    best, likeliest = catalogue["Z_B"], catalogue["Z_ML"]
    cuts = {
        "Flag < 4": catalogue["Flag"] < 4,
        "IMAFLAGS_ISO = 0": catalogue["IMAFLAGS_ISO"] == 0,
        "MASK bit 2 clear": catalogue["MASK"] & 2 == 0,
        "Z_B and Z_ML in 0 to 0.8": (np.minimum(best, likeliest) >= 0)
        & (np.maximum(best, likeliest) <= np.float32(MAX_REDSHIFT)),
        "Z_ML within Z_B's interval": (catalogue["Z_B_MIN"] < likeliest) & (likeliest < catalogue["Z_B_MAX"]),
    }
    return {name: np.asarray(passes) for name, passes in cuts.items()}


def is_target(catalogue: Table) -> np.ndarray:
    return np.all(list(target_cuts(catalogue).values()), axis=0)


def is_bright_galaxy(catalogue: Table) -> np.ndarray:
    """The BG sample of earlier searches, before their cuts on flags."""
    return np.asarray((catalogue["MAG_AUTO"] <= 21) & (catalogue["SG2DPHOT"] == 0))


def red_sequence_colours(g_r: np.ndarray, r_i: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 2: c_par along the track of a passive galaxy with redshift, and c_perp across it."""
    return 0.7 * g_r + 1.2 * (r_i - 0.18), r_i - g_r / 4 - 0.18


def is_luminous_red_galaxy(catalogue: Table) -> np.ndarray:
    """Eq. 1, on bright galaxies. The catalogue's colours are already free of extinction, and MAG_AUTO is not."""
    along, across = red_sequence_colours(catalogue["COLOUR_GAAP_g_r"], catalogue["COLOUR_GAAP_r_i"])
    r = catalogue["MAG_AUTO"] - catalogue["EXTINCTION_r"]
    return is_bright_galaxy(catalogue) & np.asarray((r <= 20) & (np.abs(across) < 0.2) & (r < 14 + along / 0.3))


def preselections(targets: Table) -> dict[str, np.ndarray]:
    """The three samples of Table 8."""
    return {
        "z < 0.8": np.ones(len(targets), bool),
        "BG": is_bright_galaxy(targets),
        "LRG": is_luminous_red_galaxy(targets),
    }
