"""Hull geometry beside extreme points, against exact rational arithmetic and known vertices."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.spatial

from hullrl import Hull, InputError
from hullrl.geometry.region import regions_of
from hullrl.geometry.tiling import facets, witnesses
from hullrl.metrics import maximum_utility_loss

PENALTIES = [1e6, 1e12, 1e15]


def sample_sphere(count, objective_count, seed=0):
    """Return points of the positive unit sphere. Each is the best for itself as the weight."""
    points = np.abs(np.random.default_rng(seed).normal(size=(count, objective_count))) + 0.05
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def make_extreme_vertices(objective_count, penalty):
    """Return for each objective a point that is best in it and pays `penalty` in all others."""
    return np.where(np.eye(objective_count), 2.0, -penalty)


def compute_exact_chain(points):
    """Return the vertices in two objectives, by the monotone chain in rational arithmetic."""
    chain = []
    for x, y in sorted({(Fraction(x), Fraction(y)) for x, y in points.tolist()}):
        while chain and chain[-1][1] <= y:
            chain.pop()
        while len(chain) > 1:
            (x0, y0), (x1, y1) = chain[-2:]
            if (y1 - y0) * (x - x0) > (y - y0) * (x1 - x0):
                break
            chain.pop()
        chain.append((x, y))
    return [[float(x), float(y)] for x, y in chain]


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("objective_count", [2, 3, 4, 7])
def test_extreme_points_do_not_remove_vertices(objective_count, penalty):
    sphere = sample_sphere(10, objective_count)
    points = np.vstack([sphere, (sphere + sphere[::-1]) / 2, 0.9 * sphere])
    assert Hull([*points, [-penalty] * objective_count]).points.tolist() == sorted(sphere.tolist())
    for extreme in np.split(make_extreme_vertices(objective_count, penalty), [1]):
        expected = sorted(sphere.tolist() + extreme.tolist())
        assert Hull([*points, *extreme]).points.tolist() == expected


def test_vertices_match_rational_arithmetic_at_mixed_scales():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        points = rng.normal(size=(12, 2)) * 10.0 ** rng.choice([0, 0, 0, 6, 15], (12, 2))
        points = np.where(np.abs(points) > 100, -np.abs(points), points)
        assert Hull(points).points.tolist() == compute_exact_chain(points), seed


@pytest.mark.parametrize("penalty", PENALTIES)
def test_sum_of_hulls_keeps_vertices_beside_extreme_edges(penalty):
    first = Hull([*sample_sphere(6, 2, seed=1), [-penalty, 2]])
    second = Hull(sample_sphere(6, 2, seed=2))
    for weight in sample_sphere(50, 2):
        expected = first.value(weight) + second.value(weight)
        assert (first + second).value(weight) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_equality_uses_the_scale_of_each_coordinate(penalty):
    hull = Hull([[0, 1], [1, 0], [2, -penalty]])
    assert hull != Hull([[0, 1.001], [1, 0], [2, -penalty]])
    assert hull != Hull([[0, 1], [1, 0.001], [2, -penalty]])
    assert hull == Hull([[0.1 + 0.2 - 0.3, 1 + 1e-12], [1, 0], [2, -penalty * (1 + 1e-12)]])


def test_cancellation_residue_is_not_a_vertex():
    assert len(Hull([[0.1 + 0.2 - 0.3, 0], [0, 1], [-1, 2]])) == 2


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("objective_count", [2, 3, 4])
def test_witnesses_and_regions_select_their_own_vertex(objective_count, penalty):
    sphere = sample_sphere(12, objective_count)
    points = np.vstack([sphere, make_extreme_vertices(objective_count, penalty)])
    ties = 1e-13 * np.abs(points)
    weights = witnesses(points, None, ties)
    assert (weights @ points.T).argmax(axis=1).tolist() == list(range(len(points)))
    regions = regions_of(points, list("abcd"[:objective_count]), None, ties)
    is_inside = [[region.contains(weight) for region in regions] for weight in weights]
    assert np.array_equal(is_inside, np.eye(len(points)))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("objective_count", [2, 3])
def test_utility_loss_ignores_a_dominated_penalty(objective_count, penalty):
    sphere = sample_sphere(12, objective_count)
    expected = maximum_utility_loss(sphere[:5], sphere)
    points = [[-penalty] * objective_count, *sphere[:5]]
    assert maximum_utility_loss(points, sphere) == pytest.approx(expected, rel=1e-9)


def test_qhull_failure_raises_input_error(monkeypatch):
    def raise_qhull_error(*args, **kwargs):
        raise scipy.spatial.QhullError("QH6271 wide facet")

    monkeypatch.setattr(scipy.spatial, "ConvexHull", raise_qhull_error)
    with pytest.raises(InputError, match="QH6271"):
        facets(sample_sphere(5, 3))
