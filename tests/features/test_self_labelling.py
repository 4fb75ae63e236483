"""Guessing classes and picking rows, on vectors whose true classes are known."""

import numpy as np
import pytest

from tlkit.features.few_labels.coverage import covering_rows
from tlkit.features.few_labels.self_labelling import NAME_WEIGHT, Evidence, guess_classes
from tlkit.features.neighbours import nearest_rows
from tlkit.metrics.cosines import unit_length

WIDTH = 96


def world(seed, classes=8, name_noise=1.6):
    random = np.random.default_rng(seed)
    centres = unit_length(random.normal(size=(classes, WIDTH)))

    def rows(numbers, noise=1.3):
        return unit_length(centres[numbers] + noise * random.normal(size=(len(numbers), WIDTH)) / WIDTH**0.5).astype(
            "f"
        )

    return rows, rows(np.arange(classes), name_noise), random


def evidence(rows, names, shots):
    classes = np.repeat(np.arange(len(names)), shots)
    return Evidence(rows(classes), classes, names, np.ones(len(names), bool))


@pytest.mark.parametrize("seed", range(3))
def test_the_pool_corrects_the_nearest_names(seed):
    rows, names, _ = world(seed, name_noise=3)
    pool = rows(gold := np.arange(800) % 8)
    guessed = guess_classes(evidence(rows, names, 0), pool)[0].argmax(1)
    assert np.mean(guessed == gold) > np.mean((pool @ names.T).argmax(1) == gold) + 0.1


@pytest.mark.parametrize("seed", range(3))
def test_a_common_class_keeps_its_rows_and_rows_of_no_class_are_not_trusted(seed):
    rows, names, random = world(seed)
    gold = np.concatenate([np.zeros(500, int), 1 + np.arange(300) % 7])
    pool = np.concatenate([rows(gold), unit_length(random.normal(size=(200, WIDTH))).astype("f")])
    probabilities, trust = guess_classes(evidence(rows, names, 2), pool)
    assert np.mean(probabilities[:800].argmax(1) == gold) > 0.97
    assert trust[800:].mean() < trust[:800].mean() / 3
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-4)


def test_names_count_only_where_they_fit_the_labelled_rows():
    for seed in range(5):
        rows, names, random = world(seed, classes=20)
        assert evidence(rows, names, 2).name_weights().tolist() == [NAME_WEIGHT] * 20
        assert evidence(rows, unit_length(random.normal(size=names.shape)), 2).name_weights().mean() < 0.5


def test_a_class_with_no_rows_goes_by_its_name_and_one_with_neither_gets_no_row():
    rows, names, _ = world(0, classes=4)
    known = Evidence(rows(np.array([0, 1])), np.array([0, 1]), names, np.array([False, False, True, False]))
    assert known.name_weights().tolist() == [0, 0, NAME_WEIGHT, 0]
    assert set(guess_classes(known, rows(np.arange(200) % 4))[0].argmax(1)) == {0, 1, 2}


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_tiny_pool_or_one_of_equal_vectors_gives_finite_numbers(size):
    rows, names, _ = world(0, classes=3)
    for pool in (rows(np.arange(size) % 3), np.tile(names[0], (size, 1))):
        assert all(np.isfinite(x).all() for x in guess_classes(evidence(rows, names, 0), pool))


def test_neighbours_are_those_of_scikit_learn(monkeypatch):
    from sklearn.neighbors import NearestNeighbors

    monkeypatch.setattr("tlkit.features.neighbours.NUMBERS_AT_A_TIME", 700)
    pool = world(0)[0](np.arange(100) % 8)
    expected = NearestNeighbors(n_neighbors=5, metric="cosine").fit(pool).kneighbors(pool)[1]
    assert np.array_equal(np.sort(nearest_rows(pool, pool, 5)[1]), np.sort(expected))


def test_the_first_picks_cover_every_group_and_later_ones_the_groups_without_labels():
    rows = world(0)[0]
    pool = rows(gold := np.arange(400) % 8, noise=0.6)
    assert sorted(gold[covering_rows(pool, pool[:0], 8)]) == list(range(8))
    assert sorted(gold[covering_rows(pool, rows(np.arange(5), noise=0.6), 3)]) == [5, 6, 7]
    assert gold[covering_rows(pool, pool[:0], 1, sureness=1.0 * (gold != 3))].tolist() == [3]
    assert sorted(covering_rows(pool[:5], pool[:0], 9)) == list(range(5))
