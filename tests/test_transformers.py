import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from lenslib.analysis import metrics
from lenslib.analysis.inspection import tally
from lenslib.errors import BadFile
from lenslib.models.training import load_history, load_model, predict
from lenslib.models.transformers import ENCODERS, attention_maps, positional_code
from lenslib.pipeline.arc_models import ArcModels
from lenslib.pipeline.arc_training import network
from lenslib.pipeline.augmentation import AUGMENTATIONS, FLIP, TRANSPOSE, Recipe, jittered, view
from lenslib.pipeline.challenge import load_set
from lenslib.pipeline.kids_survey import KidsSurvey
from lenslib.profiles import QUICK, Effort

SIZES = replace(
    QUICK.arcs,
    challenge=(64, 32, 32),
    width=0.125,
    warm_start=Effort(1, 64, 32, 1, 1),
    pretraining=Effort(1, 64, 32, 1, 1),
    tile_objects=25,
    tile_lenses=5,
    test_tiles=2,
    search_tiles=1,
    known_lenses=10,
    mined=8,
)


@pytest.mark.parametrize(("name", "count"), [("M15", 3_194_849), ("M16", 5_370_181), ("RIG", 3_194_593)])
def test_the_parameter_counts_are_the_authors(name, count):
    assert ENCODERS[name].build().count_params() == count


def test_the_positional_code_is_eqs_4_and_5():
    code, angle = positional_code(25, 128), 7 / 12800 ** (2 * 3 / 128)
    assert code[7, 6:8] == pytest.approx([np.sin(angle), np.cos(angle)])
    assert positional_code(25, 128, "positions")[7, 6:8] == pytest.approx([np.cos(angle)] * 2)


def test_inputs_are_clipped_at_1e_9_and_in_the_challenges_band_order():
    coadd_units = np.array([[[[1e-11, -5e-9, 3e-11, 2e-9]]]])
    assert ENCODERS["M15"].inputs(coadd_units * 1e12, "ugri").ravel() == pytest.approx([3, 100, -100, 1])


def test_both_towers_begin_from_the_warm_start():
    encoder = replace(ENCODERS["M16"], width=0.125)
    model = encoder.build(start := encoder.warm_start())
    for tower in "01":
        np.testing.assert_array_equal(
            model.get_layer(f"filters_8_of_{tower}").kernel, start.get_layer("filters_8_of_0").kernel
        )


def test_augmentations_are_the_papers(rng):
    image = rng.normal(size=(1, 5, 5, 2)).astype("f4")
    np.testing.assert_array_equal(view(image, FLIP, 0, rng), image[:, ::-1])
    np.testing.assert_array_equal(view(image, TRANSPOSE, 0, rng), image.swapaxes(1, 2))
    assert [169 * len(views) for views in AUGMENTATIONS.values()] == [169, 676, 676, 676, 1352, 845, 1014]
    blank, recipe = np.zeros((20, 9, 9, 2), "f4"), Recipe("R + noise 1e-11", 0)
    images, labels = recipe.examples(recipe.split(20, 20)["training"], blank, blank)
    assert images[labels == 1].std() == pytest.approx(1, rel=0.05) and not images[labels == 0].any()
    assert len({each.tobytes() for each in images[labels == 1]}) == labels.sum()
    point = np.pad(np.ones((1, 1, 1, 1)), [(0, 0), (50, 50), (50, 50), (0, 0)])
    assert {np.argwhere(jittered(point, rng))[0, 1] for _ in range(200)} == set(range(45, 56))


@given(
    name=st.sampled_from(list(AUGMENTATIONS)),
    seed=st.integers(0, 99),
    lenses=st.integers(10, 200),
    others=st.integers(10, 1500),
)
def test_no_object_is_in_two_parts_and_each_part_is_balanced(name, seed, lenses, others):
    parts = Recipe(name, seed).split(lenses, others).values()
    for side in ("lenses", "negatives"):
        groups = [set(getattr(part, side)) for part in parts]
        assert sum(map(len, groups)) == len(set.union(*groups))
    assert all(len(part.lenses) == len(part.negatives) > 0 for part in parts)
    assert sum(len(part.lenses) for part in parts) == lenses * len(AUGMENTATIONS[name])


def test_the_papers_order_leaks():
    parts = Recipe("RFT", 0, split_first=False).split(169, 1500)
    assert np.isin(parts["test"].lenses, parts["training"].lenses).mean() > 0.95


def test_tpr0_tpr10_and_the_false_rate_at_a_recall():
    scores = np.r_[np.arange(20), 30, 19, 10.5, 9.5]
    labels = np.arange(24) >= 20
    assert [metrics.recall_before_false(labels, scores, mistakes) for mistakes in (0, 9)] == [0.25, 0.75]
    assert [metrics.false_rate_at_recall(labels, scores, recall) for recall in (0.5, 0.75, 1)] == [0.05, 0.45, 0.5]


def test_reweighting_gives_the_precision_at_the_stated_rarity():
    """Half of the lenses and 1% of the others are flagged, and one object in 1000 is a lens."""
    objects = Table({"grade": np.repeat([1, 0], [100, 9990]), "weight": np.repeat([0.1, 1], [100, 9990])})
    found = tally(objects, (np.arange(10_090) < 50) | (np.arange(10_090) >= 9990))
    assert (found.true, found.false, found.recall.value) == (50, 100, 0.5)
    assert (found.precision.value, found.flagged.value) == pytest.approx((5 / 105, 105 / 10_000))
    assert found.precision.low < 5 / 105 < found.precision.high


def test_ungraded_objects_do_not_lower_the_precision():
    objects = Table({"grade": [1, 0, -1, -1], "weight": np.ones(4)})
    assert tally(objects, np.ones(4, bool)).precision.value == 0.5


def test_a_users_grades_replace_the_truth_and_known_lenses_are_not_searched(tmp_path):
    targets = KidsSurvey.open(SIZES, 0).targets("trial")
    assert np.average(targets["is_lens"], weights=targets["weight"]) == pytest.approx(1e-4)
    Table({"id": targets["ID"][:13], "grade": [1] * 12 + [3], "known": [True] * 11 + [False] * 2}).write(
        tmp_path / "my.csv"
    )
    (tmp_path / "other.csv").write_text("id,grade\nelsewhere,1\n")
    survey = KidsSurvey.open(SIZES, 0, grades=str(tmp_path / "my.csv"))
    assert survey.targets("trial")["grade"].tolist() == [1, 3] + [-1] * (len(targets) - 13)
    np.testing.assert_array_equal(survey.known_lenses(169, 0)[0], survey.cutouts(targets[:11]))
    with pytest.raises(BadFile, match="none of its graded IDs"):
        KidsSurvey.open(SIZES, 0, grades=str(tmp_path / "other.csv"))


def test_mining_fine_tuning_and_reloading_in_a_fresh_process(tmp_path):
    models = ArcModels(KidsSurvey.open(SIZES, 0), SIZES, 0)
    scored, mined = models.scored("comparison", "M15"), models.hard_negatives("M15")
    assert len(mined) == 16 and not mined["is_lens"].any()
    for tile in set(mined["KIDS_TILE"]):
        rest = scored[(scored["KIDS_TILE"] == tile) & ~scored["is_lens"] & ~np.isin(scored["ID"], mined["ID"])]
        assert rest["score"].max() <= mined["score"][mined["KIDS_TILE"] == tile].min()
    encoder = models.encoder("M15")
    inputs = encoder.inputs(models.survey.cutouts(mined), "ugri")
    np.testing.assert_allclose(predict(network(encoder, models.folder("M15")), inputs), mined["score"], atol=0.01)

    # The same recipe gives the same weights, whatever the shared model was used for in between.
    folders = [models.folder("M15", Recipe(name, 1)) for name in ("R", "RFT")]
    folders.append(replace(models, sizes=replace(SIZES, views=8)).folder("M15", Recipe("R", 1)))
    assert load_history(folders[0])["val_loss"][0] == load_history(folders[2])["val_loss"][0] < 5  # without L2
    tuned, start = load_model(folders[0]), load_model(models.folder("M15"))
    kernels = [
        [np.array(each) for each in model.trainable_weights if each.name == "kernel"] for model in (tuned, start)
    ]
    assert all((after != before).any() for after, before in zip(*kernels, strict=True))

    inputs = encoder.inputs(load_set(models.challenge().folder("test")).images[:4], "ugri")
    np.testing.assert_allclose(attention_maps(tuned, inputs).sum(axis=(2, 3)), np.ones((4, 4)), atol=0.02)
    np.save(tmp_path / "inputs.npy", inputs)
    program = (
        "import sys, pathlib, numpy; from lenslib.models import transformers, training\n"
        "print(*training.predict(training.load_model(pathlib.Path(sys.argv[1])), numpy.load(sys.argv[2])))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, folders[0], tmp_path / "inputs.npy"], text=True)
    np.testing.assert_allclose(np.array(printed.split(), float), predict(tuned, inputs), atol=1e-5)
