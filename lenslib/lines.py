"""Emission lines in rest-frame vacuum Angstrom, as FastSpecFit and desispec list them."""

C_KMS = 299792.458
MIN_REDSHIFT_GAP = 0.1  # by which a source must lie behind its lens

OII = (3727.092, 3729.874)
OII_RED_OVER_BLUE = 1.3  # McArthur et al. 2025, Sect. 3.2.2
OII_SHARES = (1 / (1 + OII_RED_OVER_BLUE), OII_RED_OVER_BLUE / (1 + OII_RED_OVER_BLUE))
OII_CENTRE = OII[0] * OII_SHARES[0] + OII[1] * OII_SHARES[1]
HBETA = 4862.71
OIII = (4960.295, 5008.240)
HALPHA = 6564.60
MGII = (2796.352, 2803.530)

QUASAR_BROAD = {
    "Si IV": 1396.76,
    "C IV": 1549.06,
    "He II 1640": 1640.42,
    "Al III": 1857.40,
    "Si III]": 1892.03,
    "C III]": 1908.73,
    "Mg II": 2799.94,
    "Hδ": 4102.892,
    "Hγ": 4341.692,
    "Hβ": HBETA,
    "He I": 5877.249,
    "Hα": HALPHA,
}

QUASAR_NARROW = {
    "[Ne V] 3346": 3346.79,
    "[Ne V] 3426": 3426.85,
    "[O II] 3726": OII[0],
    "[O II] 3729": OII[1],
    "[Ne III] 3869": 3869.86,
    "Hε": 3971.198,
    "Hδ": 4102.892,
    "Hγ": 4341.692,
    "[O III] 4363": 4364.436,
    "He II 4686": 4687.02,
    "Hβ": HBETA,
    "[O III] 4959": OIII[0],
    "[O III] 5007": OIII[1],
    "[O I]": 6302.046,
    "[N II] 6548": 6549.861,
    "Hα": HALPHA,
    "[N II] 6584": 6585.273,
    "[S II] 6716": 6718.294,
    "[S II] 6731": 6732.674,
}

# Fainter narrow lines that bright, nearby quasars show: [Fe VII], [S II], He I, [Ar IV], [N I], [O I] and more.
QUASAR_WEAK = (
    *(2424.5, 2471.0, 3133.7, 3204.0, 3587.3, 3760.0, 3890.2, 3968.6, 4069.7, 4472.7, 4712.7, 4741.4, 5160.3, 5200.5),
    *(5277.8, 5310.6, 5722.3, 5877.2, 6088.7, 6313.8, 6365.5, 6376.3, 6680.0, 7067.2, 7137.8, 7321.9, 7332.2, 7753.2),
    *(9071.1, 9533.2),
)
