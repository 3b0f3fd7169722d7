import json
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D
from scipy.spatial import ConvexHull

import keras_attn as ka
from helpers import close, normal
from keras_attn.plotting.cells import border_lines, label_regions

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
    expected = [colours[label or "no rows of any class"] for label in som.label_map(X, y).ravel()]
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


def as_colours(collection):
    return np.ma.filled(collection.get_array(), np.nan)


def test_cells_show_the_mean_or_the_share_of_their_rows():
    som = trained("hexagonal")
    cells, spend = som.predict(X) @ [4, 1], pd.Series(normal(60, seed=1), range(60, 0, -1))
    plan = np.where(spend > 1, "pro", "free")

    def drawn(values, **options):
        return as_colours(ka.plotting.cell_values(som, X, values, **options).axes[0].collections[0])

    for found, values in [
        (drawn(spend), spend),
        (drawn(plan), plan == "pro"),
        (drawn(plan, share_of="free"), plan == "free"),
    ]:
        means = [np.asarray(values)[cells == c].mean() if c in cells else np.nan for c in range(12)]
        np.testing.assert_allclose(found, means, 1e-5)
    with pytest.raises(ValueError, match="Give `share_of`"):
        drawn(np.resize(["a", "b", "c"], 60))


def test_robust_limits_leave_out_an_extreme_cell():
    som = ka.SOM((10, 10))
    som.set_codebook(np.r_[np.arange(99), 1e4].reshape(10, 10, 1))
    limits = [
        ka.plotting.component_planes(som, robust=x).axes[0].collections[0].get_clim()
        for x in (False, True)
    ]
    assert limits[0][1] > 9999 and 90 < limits[1][1] < 99


@pytest.mark.parametrize("lattice, sides", [("rectangular", 3), ("hexagonal", 5)])
def test_borders_are_the_sides_between_segments(lattice, sides):
    lines = border_lines(trained(lattice), np.tile([0, 0, 1, 1], 3))
    assert len(lines) == sides and (np.abs(lines[..., 0] - 1.75) <= 0.26).all()


def test_a_hexagonal_map_has_ticks_for_both_kinds_of_row():
    som = trained("hexagonal")
    axes = ka.plotting.u_matrix(som).axes[0]
    top = axes.child_axes[0]
    assert "odd" in axes.get_xlabel() and "even" in top.get_xlabel()
    close(np.array([top.get_xticks(), axes.get_xticks()]), som.positions[:2, :, 1])


def test_pies_and_names_hold_every_row():
    som = ka.SOM((1, 2))
    som.set_codebook([[[0.0], [10.0]]])
    x, y = np.array([[0.3], [0.1], [0.2], [0.4], [9]]), ["a", "b", "a", "a", "b"]
    wedges = ka.plotting.class_map(som, x, y, pies=True).axes[0].collections[1].get_paths()
    areas = [ConvexHull(path.to_polygons(Affine2D().scale(100))[0]).volume for path in wedges]
    assert len(wedges) == 3 and areas[1] == pytest.approx(areas[2], 0.02)  # of one row each
    texts = ka.plotting.cell_names(som, x, [*"pqrst"], most=3).axes[0].texts
    assert [text.get_text() for text in texts] == ["q\nr\np\nand 1 more", "t"]


def test_each_cell_shows_its_nearest_image():
    som = ka.SOM((1, 3))
    som.set_codebook([[[0.0], [5.0], [10.0]]])
    images = np.ones((3, 2, 2)) * np.array([0.1, 0.2, 0.3])[:, None, None]
    sheet = ka.plotting.nearest_images(som, [[1], [0.5], [9]], images).axes[0].images[0].get_array()
    close(np.asarray(sheet)[0, ::3, 0], np.array([0.2, 0.93, 0.3]))


def test_every_plot_draws_on_the_axes_of_pyplot(tmp_path):
    som, plots, y = trained("hexagonal"), ka.plotting, np.arange(60) % 2
    som.segment(2)
    weights = np.ones((3, 1, 4)) / 4
    figure, grid = pyplot.subplots(5, 5)
    free = [*grid.flat]
    for count, plot in [
        (1, partial(plots.u_matrix, som, borders=True, cmap="magma")),
        (1, partial(plots.hit_map, som, X, robust=True)),
        (1, partial(plots.cell_values, som, X, y)),
        (1, partial(plots.class_map, som, X, y, cmap="Set2")),
        (1, partial(plots.cell_names, som, X, y)),
        (1, partial(plots.segment_map, som, ["one", "two"])),
        (1, partial(plots.word_map, som, x=X, texts=["cat", "dog"] * 30)),
        (1, partial(plots.prototype_images, som)),
        (1, partial(plots.nearest_images, som, X)),
        (1, partial(plots.image_grid, X[:4])),
        (1, partial(plots.heat_map, np.eye(2), copied=np.eye(2))),
        (2, partial(plots.component_planes, som, columns=["column 4", 0])),
        (2, partial(plots.learning_curves, {"loss": [2, 1], "f1": [0, 1]})),
        (2, partial(plots.word_attention, X[0], ["dog"], np.ones((1, 2, 2)))),
        (4, partial(plots.memory_heads, np.eye(3), np.eye(3), weights, weights)),
    ]:
        own, free = free[:count], free[count:]
        assert plot(title="$mine", **{"axes": own} if count > 1 else {"ax": own[0]}) is figure
        assert all(axes.has_data() for axes in own) and not free[0].has_data()
        assert "$mine" in (own[0].get_title(), figure.get_suptitle())
    assert pyplot.get_fignums() == [figure.number]
    with pytest.raises(ValueError, match="needs 4 of matplotlib's axes"):
        plots.component_planes(som, axes=free[:2])
    pyplot.close(figure)


def test_the_explorer_colours_by_all_rows_and_lists_a_sample():
    som, table = trained("hexagonal"), pd.DataFrame({"spend": np.arange(60.0), "note": "</script>"})
    page = ka.plotting.explorer(som, X, table=table, max_rows=20)
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    cells, (rows,) = som.predict(X) @ [4, 1], data["sets"]
    (spend,) = (layer["values"] for layer in data["layers"] if layer["name"] == "spend")
    close(
        np.array([spend[cell] for cell in cells]),
        table.groupby(cells)["spend"].transform("mean").to_numpy(),
    )
    listed = [int(rows["texts"][0][code]) for code in rows["codes"][0]]
    assert rows["cells"] == cells[listed].tolist() and {*rows["cells"]} == {*cells}
    assert (len(listed), rows["total"], len(rows["images"])) == (20, 60, 20)
    assert page._repr_html_().startswith("<iframe")
