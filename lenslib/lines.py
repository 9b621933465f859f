"""Emission lines in rest-frame vacuum Angstrom, as FastSpecFit and desispec list them."""

C_KMS = 299792.458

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
