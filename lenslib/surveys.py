"""Constants of the surveys."""

import numpy as np

# DESI: observed vacuum Angstrom. The three arms lie on one grid and overlap.
DESI_PIXEL = 0.8
DESI_WAVE = 3600.0 + DESI_PIXEL * np.arange(7781)
DESI_ARMS = {"B": slice(0, 2751), "R": slice(2700, 5026), "Z": slice(4900, 7781)}
DESI_ARM_JOINS = ((5760.0, 5800.0), (7520.0, 7620.0))
DESI_RED_BAND = slice(3000, 4750)  # 6000-7400 A, where brightness and noise are quoted
DESI_LINE_SPREAD = 0.7  # Gaussian sigma in Angstrom
DESI_FIBRE_DIAMETER = 1.5  # arcsec
