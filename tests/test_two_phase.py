import itertools

import numpy as np
import pytest
from desi_files import write_survey

from lenslib.errors import LenslibError
from lenslib.pipeline.quasar_survey import open_survey
from lenslib.pipeline.two_phase import PHASES, Split


@pytest.fixture(params=["simulated", "on disk"])
def split(request, tmp_path):
    if request.param == "on disk":
        write_survey(tmp_path / "dr1")
    return Split(open_survey(str(tmp_path / "dr1") * (request.param == "on disk"), quasars=900, elgs=80, seed=4), 4)


def test_no_quasar_is_scored_by_a_phase_that_saw_it_and_each_is_scored_once(split, rng):
    blind = []
    for phase in PHASES:
        trained_on = {
            id_ for hosts in itertools.islice(split.training_hosts(phase, rng), 9) for id_ in hosts.meta["id"]
        }
        seen = np.array([*trained_on, *split.mocks(phase, "validation", 900).meta["id"]])
        strangers = split.mocks(phase, "blind", 900).meta["id"]
        assert len(set(seen)) == len(seen) and set(seen).isdisjoint(strangers)
        assert not split.may_score(phase, seen).any() and split.may_score(phase, strangers).all()
        assert split.may_score(phase, np.array(["0266-51602-0003"])).all()
        blind += list(strangers)
    assert len(set(blind)) == len(blind) == (900 if split.survey.data == "simulated" else 8 * 23)


def test_no_elg_is_in_two_roles(split):
    used = [
        {id_ for phase in PHASES for id_ in split.mocks(phase, role, 200, fraction=1).meta["source_id"] if id_}
        for role in ("training", "validation", "test")
    ]
    assert all(used) and len(set.union(*used)) == sum(map(len, used))


def test_a_roles_mocks_are_the_same_however_many_are_asked_for(split):
    np.testing.assert_array_equal(split.mocks(1, "test", 30).flux, split.mocks(1, "test", 200).flux[:30])


def test_a_folder_that_is_no_survey_says_what_is_missing(tmp_path):
    with pytest.raises(LenslibError, match=r"no zall-pix.* and no coadd-main-dark"):
        open_survey(str(tmp_path), quasars=1, elgs=1, seed=0)
