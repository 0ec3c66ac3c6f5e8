import numpy as np
import pytest

from gingham.models.counts.cells import Cells, Window, cell_keys
from gingham.models.counts.rates import Rates

MEANS = np.full((12, 10), 8.0)


def excursions(counts, slices=120):
    """By slice, where there are any."""
    rates, window, random, found = Rates(), Window(10), np.random.default_rng(0), {}
    for number in range(slices):
        drawn = counts(number, random)
        cells = Cells(cell_keys(*drawn.nonzero()), drawn[drawn > 0].astype(float))
        window.add(number, cells)
        found[number] = rates.learn(cells, window)
    return {number: some for number, some in found.items() if some}


@pytest.mark.parametrize(
    ("part", "where"), [("row", np.s_[3]), ("column", np.s_[:, 3]), ("cell", np.s_[3, 3])]
)
@pytest.mark.parametrize("factor", [0, 50])
def test_the_part_that_moved_is_named_first(part, where, factor):
    moved = MEANS.copy()
    moved[where] *= factor
    found = excursions(lambda number, random: random.poisson(moved if number >= 100 else MEANS))
    lead = found[min(found)][0]
    assert (min(found), lead.part, lead.lasting) == (102, part, True)
    assert lead.observed == pytest.approx(moved[where].sum(), rel=0.1)


@pytest.mark.parametrize(("mean", "factor"), [(4, 0), (20, 0), (4, 10), (4, 100)])
def test_the_thirtieth_incident_is_named_as_promptly_as_the_first(mean, factor):
    starts = range(300, 3300, 100)

    def counts(number, random):
        means = MEANS * mean / 8
        if number >= starts[0] and number % 100 < 30:
            means.flat[number // 100] *= factor
        return random.poisson(means)

    found = excursions(counts, starts[-1] + 10)
    for start in starts:
        named = [(one.row, one.column) for number in range(start, start + 5) for one in found.get(number, [])]
        assert divmod(start // 100, 10) in named


def share_of_stops_named(means_at, starts):
    """Within five slices, as the first of 20 × 20 cells stop in turn."""

    def counts(number, random):
        stopped = [n for n, start in enumerate(starts) if start <= number < start + 10]
        return random.poisson(np.where(np.isin(np.arange(400), stopped), 0, means_at(number)).reshape(20, 20))

    found = excursions(counts, starts[-1] + 5)
    named = [
        divmod(n, 20)
        in [(one.row, one.column) for at in range(start, start + 5) for one in found.get(at, [])]
        for n, start in enumerate(starts)
    ]
    return np.mean(named)


def test_a_stop_is_named_in_time_near_the_limit_of_what_five_slices_show():
    """Among busier cells, whose own brief pauses must not raise the bar."""
    assert share_of_stops_named(lambda number: np.linspace(3, 6, 400), range(400, 1200, 20)) >= 0.85


def test_a_night_in_which_every_cell_is_near_that_limit_does_not_raise_the_bar():
    assert share_of_stops_named(lambda number: 12 if number < 4000 else 3, range(4300, 4700, 5)) >= 0.85


def test_a_second_excursion_owes_nothing_to_the_first():
    moved = MEANS.copy()
    moved[3, 3] = 200
    found = excursions(lambda number, random: random.poisson(moved if 50 <= number < 90 else MEANS))
    up, down = ((found[number][0].expected, found[number][0].observed) for number in (52, 92))
    assert (*up, *down) == pytest.approx((8, 200, 200, 8), rel=0.35)


@pytest.mark.parametrize("factor", [0.02, 50])
def test_a_whole_stream_that_moves_is_no_fault_of_any_cell(factor):
    assert excursions(lambda number, random: random.poisson(MEANS * (factor if number >= 80 else 1))) == {}


def test_the_rest_do_not_jump_when_the_busiest_row_dies():
    def counts(number, random):
        return random.poisson(np.vstack([MEANS, np.full(10, 5000 * (number < 80))]))

    assert {one.row for one in excursions(counts)[82]} == {12}


@pytest.mark.parametrize(
    "counts",
    [
        lambda number, random: random.poisson(MEANS) * (random.random(MEANS.shape) < 0.5),
        lambda number, random: random.poisson(MEANS * random.lognormal(0, 1, MEANS.shape)),
        lambda number, random: random.poisson(MEANS / 8) * np.minimum(random.zipf(2.2, MEANS.shape), 200),
    ],
    ids=["often absent", "overdispersed", "bursty"],
)
def test_unsteady_cells_raise_next_to_nothing(counts):
    assert len(excursions(counts, 1000)) <= 1
