"""Drawing spectra, and candidate sheets like Figs. 5, 6, 8 and 9 of McArthur et al. 2025."""

import matplotlib.pyplot as plt
import numpy as np
from astropy.table import Row, Table
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter1d

from lenslib.analysis.oii import doublet
from lenslib.containers import Spectra
from lenslib.lines import C_KMS, HBETA, OII, OII_CENTRE, OIII, QUASAR_BROAD, QUASAR_NARROW
from lenslib.report.style import BLUE, FLUX_LABEL, GREY, LIGHT_GREY, VERMILION, WAVE_LABEL
from lenslib.surveys import DESI_WAVE

NAMED_LINES = {name: QUASAR_BROAD[name] for name in ("C IV", "C III]", "Mg II", "Hγ", "Hβ", "Hα")}
NAMED_LINES |= {"[O II]": OII_CENTRE, "[O III]": OIII[1]}
COMPANIONS = {"Hβ": HBETA, "4959": OIII[0], "5007": OIII[1]}


def plot_spectrum(axes: Axes, spectrum: Spectra, colour: str = BLUE, smoothing: float = 3) -> None:
    """One spectrum in grey, and smoothed by a Gaussian of `smoothing` pixels in colour. Gaps stay empty."""
    good = spectrum.ivar[0] > 0
    smooth = gaussian_filter1d(spectrum.filled()[0], smoothing)
    axes.plot(DESI_WAVE, np.where(good, spectrum.flux[0], np.nan), color=LIGHT_GREY, linewidth=0.3, rasterized=True)
    axes.plot(DESI_WAVE, np.where(good, smooth, np.nan), color=colour, linewidth=0.6, rasterized=True)
    low, high = np.percentile(smooth, 1), smooth[200:].max()
    axes.set(xlim=DESI_WAVE[[0, -1]], ylim=(low - 0.2 * (high - low), high + 0.3 * (high - low) + 1e-3))


def _label(axes: Axes, wave: float, text: str, colour: str, height: float = 0.99, align: str = "center") -> None:
    axes.text(wave, height, text, transform=axes.get_xaxis_transform(), ha=align, va="top", size=7.5, color=colour)


def shade_quasar_lines(axes: Axes, z: float, *, names: bool = True) -> None:
    """Grey bands where the quasar's own lines fall: 2500 km/s either side of broad ones, 400 of narrow ones."""
    low, high = axes.get_xlim()
    for lines, half_width_kms in ((QUASAR_BROAD, 2500), (QUASAR_NARROW, 400)):
        for wave in np.array(list(lines.values())) * (1 + z):
            if low < wave < high:
                axes.axvspan(
                    *wave * (1 + np.array([-1, 1]) * half_width_kms / C_KMS), color=GREY, alpha=0.15, linewidth=0
                )
    for name, rest in NAMED_LINES.items():
        if names and low < rest * (1 + z) < high:
            _label(axes, rest * (1 + z), name, "0.3", align={"Hβ": "right", "[O III]": "left"}.get(name, "center"))
    axes.set_xlim(low, high)


def _zoom(axes: Axes, spectrum: Spectra, low: float, high: float, smoothing: float | None = None) -> None:
    shown = (low < DESI_WAVE) & (high > DESI_WAVE)
    ivar = np.where(spectrum.ivar[0] > 0, spectrum.ivar[0], np.nan)[shown]
    flux = gaussian_filter1d(spectrum.filled()[0], smoothing) if smoothing else spectrum.flux[0]
    flux = np.where(np.isnan(ivar), np.nan, flux[shown])
    if not smoothing:
        axes.fill_between(
            DESI_WAVE[shown], flux - ivar**-0.5, flux + ivar**-0.5, step="mid", color=LIGHT_GREY, linewidth=0
        )
    axes.step(DESI_WAVE[shown], flux, where="mid", color=BLUE, linewidth=0.7)
    axes.set_xlim(low, high)
    axes.margins(y=0.15)
    axes.locator_params(axis="x", nbins=4)


def _draw_candidate(panels: np.ndarray, spectrum: Spectra, row: Row) -> None:
    whole, oii = panels[:2]
    z_lens, z = (float(np.ma.filled(row[name], np.nan)) for name in ("z_lens", "z_source"))
    plot_spectrum(whole, spectrum)
    shade_quasar_lines(whole, z_lens)
    lens = f"quasar z = {z_lens:.3f}" if np.isfinite(z_lens) else "quasar redshift unknown"
    verdict = f"grade {row['grade']}" if row["candidate"] else f"no candidate: {row['cut']}"
    whole.set_title(f"{row['id']}   score {row['score']:.3f}   {lens}   {verdict}", parse_math=False)
    if not np.isfinite(z):
        for panel in panels[1:]:
            panel.set_axis_off()
        return
    centre = OII_CENTRE * (1 + z)
    whole.plot(centre, 0.9, "v", transform=whole.get_xaxis_transform(), color=VERMILION)
    _zoom(oii, spectrum, centre - 35, centre + 35)
    wave = np.linspace(centre - 35, centre + 35, 300)
    oii.plot(wave, row["continuum"] + row["oii_flux"] * doublet(wave, z, row["sigma_kms"]), color=VERMILION)
    oii.set_title(f"[O II] z = {z:.4f}, S/N {row['snr']:.1f}")
    shade_quasar_lines(oii, z_lens, names=False)
    for panel in panels[2:]:
        panel.set_axis_off()
        if np.isfinite(np.ma.filled(row["companion_snr"], np.nan)):
            panel.set_axis_on()
            _zoom(panel, spectrum, HBETA * (1 + z) - 40, OIII[1] * (1 + z) + 40, smoothing=1.5)
            panel.set_title(f"Hβ and [O III], S/N {row['companion_snr']:.1f}")
            for name, rest in COMPANIONS.items():
                panel.axvline(rest * (1 + z), ymax=0.88, color=VERMILION, linewidth=0.7, linestyle=":", zorder=0)
                _label(panel, rest * (1 + z), name, VERMILION)


def candidate_sheets(spectra: Spectra, rows: Table, title: str, *, companions: bool = False) -> Figure:
    """For each row of a search table: the spectrum with quasar lines shaded, the [OII] fit, and H-beta with [OIII]."""
    widths = [3, 1.1, 1.4] if companions else [3, 1.1]
    count = max(1, len(rows))
    size = (2.5 * sum(widths), max(3, 1.8 * count + 0.7))
    figure, axes = plt.subplots(count, len(widths), figsize=size, width_ratios=widths, squeeze=False)
    for index, row in enumerate(rows):
        _draw_candidate(axes[index], spectra[index], row)
    if not len(rows):
        figure.clear()
        figure.text(0.5, 0.5, f"{title}: none in this run", ha="center")
        return figure
    figure.suptitle(title)
    figure.supxlabel(WAVE_LABEL)
    figure.supylabel(FLUX_LABEL)
    return figure


def line_sheet(spectrum: Spectra, z_lens: float, z_source: float, snr: float, smoothing: float = 3) -> Figure:
    """A finder's candidate: the spectrum, and close views of where its source's [OII], and H-beta and [OIII], fall."""
    figure = Figure(figsize=(12, 3.1), dpi=95)
    figure.set_layout_engine("none")  # fitting a layout would double the time
    margins = {"left": 0.055, "right": 0.995, "bottom": 0.16, "top": 0.9, "wspace": 0.13}
    whole, *zooms = figure.subplots(1, 3, width_ratios=[3, 1.1, 1.4], gridspec_kw=margins)
    plot_spectrum(whole, spectrum, smoothing=smoothing)
    shade_quasar_lines(whole, z_lens)
    whole.set(title=f"quasar z = {z_lens:.3f}" if np.isfinite(z_lens) else "quasar redshift unknown", xlabel=WAVE_LABEL)
    whole.set_ylabel("flux (10⁻¹⁷ erg/s/cm²/Å)", size=9)
    strength = f", S/N {snr:.1f}" if np.isfinite(snr) else ""
    views = {f"[O II] z = {z_source:.4f}{strength}": OII, "Hβ and [O III]": (HBETA, *OIII)}
    for panel, (title, rests) in zip(zooms, views.items(), strict=True):
        waves = np.array(rests) * (1 + z_source)
        if not (spectrum.ivar[0, np.abs(DESI_WAVE - waves[0]) < 30] > 0).any():
            panel.set_axis_off()
            continue
        _zoom(panel, spectrum, waves[0] - 35, waves[-1] + 35, smoothing=1.5 if len(waves) > 2 else None)
        shade_quasar_lines(panel, z_lens, names=False)
        panel.set_title(title)
        panel.vlines(waves, 0, 1, VERMILION, ":", linewidth=0.8, transform=panel.get_xaxis_transform(), zorder=0)
        whole.plot(waves, np.full(len(waves), 0.04), "^", transform=whole.get_xaxis_transform(), color=VERMILION, ms=4)
    return figure


def line_thumbnail(spectrum: Spectra, z_source: float, smoothing: float = 1, width: int = 200) -> Image.Image:
    """The whole spectrum above the 100 A around the proposed [OII], without axes."""
    picture, flux = Image.new("RGB", (width, 120), "white"), spectrum.filled()[0]
    draw, centre = ImageDraw.Draw(picture), OII_CENTRE * (1 + z_source)
    curves = {(2, 42): gaussian_filter1d(flux, 15)[::20]}
    if np.isfinite(centre):
        curves[50, 118] = np.interp(centre + np.linspace(-50, 50, 125), DESI_WAVE, gaussian_filter1d(flux, smoothing))
        draw.line([(width * (centre - DESI_WAVE[0]) / np.ptp(DESI_WAVE), y) for y in (0, 44)], VERMILION)
        for line in np.array(OII) * (1 + z_source):
            draw.line([(width * (0.5 + (line - centre) / 100), y) for y in (48, 120)], VERMILION)
    for (top, bottom), values in curves.items():
        heights = np.interp(values, (values.min(), values.max() + 1e-6), (bottom, top))
        draw.line(np.c_[np.linspace(0, width, len(values)), heights].ravel().tolist(), BLUE)
    draw.rectangle((0, 0, width - 1, 119), outline=GREY)
    return picture
