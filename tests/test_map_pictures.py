import numpy as np
import pytest
from matplotlib.figure import Figure

import keras_attn as ka
from helpers import close, normal
from keras_attn.plotting.maps import label_regions

pytestmark = pytest.mark.once

X = normal(60, 2, 2, 1)


def trained(lattice):
    som = ka.SOM((3, 4), lattice, seed=0)
    som.fit(X, verbose=0)
    return som


@pytest.mark.parametrize("lattice, sides, side", [("rectangular", 4, 1), ("hexagonal", 6, 3**-0.5)])
def test_cells_are_regular_and_tile_the_plane(lattice, sides, side):
    som = trained(lattice)
    axes = ka.plotting.u_matrix(som).axes[0]
    cells = np.array([path.vertices for path in axes.collections[0].get_paths()])
    assert cells.shape == (12, sides + 1, 2) and axes.get_aspect() == 1
    close(np.linalg.norm(np.diff(cells, axis=1), axis=-1), side)
    for neighbour in (1, 4):
        gaps = np.linalg.norm(cells[0, :-1, None] - cells[neighbour, :-1], axis=-1)
        assert (gaps < 1e-9).sum() == 2
    close(np.asarray(axes.collections[0].get_array()), som.u_matrix().ravel())


def test_each_cell_has_its_class_s_colour_in_the_legend():
    som, y = trained("hexagonal"), np.where(X[:, 0, 0, 0] > 0, "up", "down")
    axes = ka.plotting.class_map(som, X, y).axes[0]
    legend = axes.get_legend()
    colours = {
        t.get_text(): p.get_facecolor()
        for t, p in zip(legend.texts, legend.get_patches(), strict=True)
    }
    expected = [colours[label or "no rows"] for label in som.label_map(X, y).ravel()]
    close(axes.collections[0].get_facecolor(), np.array(expected))


def test_planes_hits_and_images_show_the_map_s_own_numbers():
    som = trained("rectangular")
    plane = ka.plotting.component_planes(som).axes[2]
    close(np.asarray(plane.collections[0].get_array()), som.codebook[..., 2].ravel())
    hits = ka.plotting.hit_map(som, X).axes[0].collections[0]
    close(np.asarray(hits.get_array()), som.hits(X).ravel())
    som.set_codebook(np.linspace(0, 1, 48).reshape(3, 4, 4))
    sheet = np.asarray(ka.plotting.prototype_images(som).axes[0].images[0].get_array())
    close(sheet[3:5, 6:8, 0].ravel(), som.codebook[1, 2])


def test_many_classes_are_written_in_their_cells():
    som = ka.SOM((5, 5))
    som.set_codebook(np.arange(25).reshape(5, 5, 1))
    names = [f"n{number}" for number in range(25)]
    axes = ka.plotting.class_map(som, np.arange(25)[:, None], names).axes[0]
    assert {text.get_text(): text.get_position() for text in axes.texts}["n7"] == (2, 1)
    with pytest.raises(ValueError, match="set_codebook"):
        ka.plotting.u_matrix(som.map)


def test_labels_of_narrow_regions_side_by_side_do_not_cover_each_other():
    axes = Figure(figsize=(3, 3)).subplots()
    axes.set(xlim=(0, 9), ylim=(0, 9))
    columns = [np.array([[row, column] for row in range(9)]) for column in (4, 5)]
    label_regions(axes, [(points, "a rather long label") for points in columns])
    first, second = axes.texts
    assert not first.get_window_extent().overlaps(second.get_window_extent())
    assert (first.get_position(), second.get_position()[0]) == ((4, 4), 5)
