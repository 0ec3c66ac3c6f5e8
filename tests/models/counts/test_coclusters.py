import numpy as np
import pytest

from gingham.models.counts import cells as window_module
from gingham.models.counts.cells import Cells, Window, cell_keys
from gingham.models.counts.coclusters import CoClusters
from gingham.models.counts.simulation import PAPER_INTENSITY, heavy_stream
from gingham.models.counts.simulation import adjusted_rand_index as ari


def cells_of(counts):
    return Cells(cell_keys(*counts.nonzero()), counts[counts > 0].astype(float))


def summed(simulated):
    return Cells.summed(cell_keys(simulated.rows, simulated.columns), simulated.counts.astype(float))


def zip_slice(number, intensity=PAPER_INTENSITY, alpha=None, lasting=False, pi=0.4):
    labels, random = np.random.default_rng(0 if lasting else number), np.random.default_rng([number, 1])
    rows, columns = labels.choice(len(intensity), 80, p=alpha), labels.integers(2, size=300)
    return random.poisson(intensity[rows][:, columns]) * (random.random((80, 300)) > pi), rows


def row_labels(estimate):
    members, probabilities = estimate.memberships[0]
    return members, probabilities.argmax(axis=1)


@pytest.mark.parametrize(
    ("counts", "form"),
    [
        (lambda n: zip_slice(n)[0], "per-slice"),
        (lambda n: zip_slice(n, lasting=True)[0], "per-slice"),
        (lambda n: zip_slice(n, pi=0.92)[0], "per-slice"),
        (lambda n: zip_slice(n, 0.1 + 0.1 * np.eye(2), lasting=True, pi=0)[0], "pooled"),
        (lambda n: zip_slice(n, lasting=True, pi=0)[0] * np.arange(1, 81)[:, None], "pooled"),
    ],
    ids=["redrawn", "lasting", "sparse and redrawn", "faint and lasting", "uneven volumes"],
)
def test_the_form_suits_the_stream(counts, form):
    model = CoClusters()
    for number in range(5):
        model.learn(number, cells_of(counts(number)))
    assert model.form == form


def test_intensity_follows_a_rise_within_a_few_slices():
    model = CoClusters((3, 2))
    for number in range(24):
        counts, rows = zip_slice(number, PAPER_INTENSITY * (1.3 if number >= 20 else 1))
        estimate = model.learn(number, cells_of(counts))
    assert np.sort(estimate.intensity, axis=None) == pytest.approx(
        1.3 * np.sort(PAPER_INTENSITY, None), rel=0.04
    )
    assert ari(row_labels(estimate)[1], rows) > 0.9


@pytest.mark.parametrize("clusters", [(3, 2), (None, None)])
def test_a_cluster_that_was_away_comes_back_with_its_number(clusters):
    model, numbers = CoClusters(clusters), []
    for number in range(52):
        counts, rows = zip_slice(number, alpha=[0.5, 0.5, 0] if 10 <= number < 50 else None)
        labels = row_labels(model.learn(number, cells_of(counts)))[1]
        if number in (9, 51):
            numbers.append([np.bincount(labels[rows == cluster]).argmax() for cluster in range(3)])
    assert numbers[0] == numbers[1] and len(set(numbers[0])) == 3


def test_a_new_cluster_is_found_in_single_slices():
    model, more = CoClusters(), np.vstack([PAPER_INTENSITY, [3, 12]])
    shapes = []
    for number in range(16):
        model.learn(number, cells_of(zip_slice(number, more if number >= 8 else PAPER_INTENSITY)[0]))
        shapes.append(model.shape)
    assert (shapes[7], shapes[-1]) == ((3, 2), (4, 2))


def test_a_new_cluster_is_found_in_the_pool_and_the_others_keep_their_numbers():
    model, labels, truths = CoClusters(), {}, {}
    for number, simulated in enumerate(heavy_stream(0, 100, (600, 200), 3000, birth=30, churn=0)):
        model.learn(number, summed(simulated))
        if number in (29, 99):
            assert model.shape == (5 + (number > 30), 5)
            labels[number] = model.pooled.rows.posterior(np.arange(590), number + 1).argmax(axis=1)
            truths[number] = simulated.row_clusters[:590]
    stayed = truths[29] == truths[99]
    assert np.mean(labels[29][stayed] == labels[99][stayed]) > 0.9
    assert ari(labels[99], truths[99]) > 0.9


def test_late_events_amend_the_sums_behind_the_intensity():
    whole, amended = CoClusters((3, 2)), CoClusters((3, 2))
    counts = [zip_slice(number)[0] for number in range(8)]
    late = np.random.default_rng(0).random(counts[0].shape) < 0.2
    for number, full in enumerate(counts):
        whole.learn(number, cells_of(full))
        amended.learn(number, cells_of(full * ~late if number == 6 else full))
    assert amended.per_slice.events.sum() < 0.98 * whole.per_slice.events.sum()
    amended.amend(6, cells_of(counts[6] * late))
    assert amended.per_slice.events.sum() == pytest.approx(whole.per_slice.events.sum())
    assert amended.per_slice.exposure.sum() == pytest.approx(whole.per_slice.exposure.sum(), rel=0.01)
    assert all(
        np.array_equal(ours, theirs) for ours, theirs in zip(amended.window, whole.window, strict=True)
    )


def test_large_slices_shorten_the_window(monkeypatch):
    monkeypatch.setattr(window_module, "MOST_CELLS", 600)
    window = Window(50)
    for number in range(20):
        window.add(number, cells_of(np.ones((10, 10))))
    assert (len(window), window.dropped) == (6, 13)
