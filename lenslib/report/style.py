"""One look for every figure."""

import matplotlib as mpl
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette, which survives colour blindness.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW = COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00"),
    *("#CC79A7", "#56B4E9", "#F0E442"),
)
GREY = "#8C8C8C"
LIGHT_GREY = "#CFCFCF"

WAVE_LABEL = "observed wavelength (Å)"
FLUX_LABEL = "flux (10$^{-17}$ erg s$^{-1}$ cm$^{-2}$ Å$^{-1}$)"
OII_LABEL = "total [O II] flux (10$^{-17}$ erg s$^{-1}$ cm$^{-2}$)"


def use_style() -> None:
    mpl.rcParams.update(
        {
            "axes.prop_cycle": cycler(color=COLOURS),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlelocation": "left",
            "axes.titlesize": 10,
            "figure.constrained_layout.use": True,
            "figure.figsize": (6.5, 4),
            "figure.labelsize": 10,
            "figure.titlesize": 11,
            "font.size": 9.5,
            "image.origin": "lower",
            "legend.fontsize": 8.5,
            "legend.frameon": False,
            "lines.linewidth": 1.3,
            "pdf.fonttype": 42,
            "savefig.dpi": 130,
        }
    )
