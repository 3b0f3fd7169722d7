"""The map explorer in Chromium, at a desktop's width and a phone's. `make test-site` runs this."""

import csv

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

import keras_attn as ka

TEXTS = ["</script><b>bold</b>", "=1+1", 'say "a,b"\nagain', "Zoë 北京", "-5"]
# A row on each cell of a map of 8x8, and five more on the first.
PLACES = np.vstack([np.indices((8, 8)).reshape(2, -1).T, np.zeros((5, 2))]) * 10.0
FRAME = pd.DataFrame(PLACES, columns=["down", "across"]).assign(
    **{
        "<i>name</i>": [*(f"n{n}" for n in range(64)), *TEXTS],
        "spend": [*range(63), 1e4, *[0] * 5],
    },
    plan=np.where(PLACES[:, 1] < 40, "<u>free</u>", "pro"),
)
CENTRE = """
const [x, y] = centres[arguments[0]], { xaxis, yaxis } = plot._fullLayout;
const box = plot.querySelector(".main-svg").getBoundingClientRect();
return [box.left + xaxis._offset + xaxis.l2p(x), box.top + yaxis._offset + yaxis.l2p(y)];
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    som = ka.SOM((8, 8), "hexagonal", columns=["down", "across"])
    som.set_codebook(PLACES[:64].reshape(8, 8, 2))
    som.segment(2, FRAME)
    path = tmp_path_factory.mktemp("page") / "map.html"
    ka.plotting.explorer(som, FRAME, path, new=FRAME.iloc[[9, 9, 20], :2].reset_index(drop=True))
    return path


@pytest.fixture
def page(browser, file):
    browser.get(file.as_uri())
    WebDriverWait(browser, 30).until(lambda _: browser.find_elements("css selector", ".js-fill"))
    yield browser
    assert [x["message"] for x in browser.get_log("browser") if x["level"] == "SEVERE"] == []


def shows(page, id, text):
    WebDriverWait(page, 10).until(lambda _: text in page.find_element("id", id).text, f"no {text}")


def pointer_on(page, cell, actions=None):
    page.execute_script("plot.scrollIntoView({block: 'center'})")
    actions = actions or ActionChains(page)
    actions.w3c_actions.pointer_action.move_to_location(*page.execute_script(CENTRE, cell))
    actions.w3c_actions.key_action.pause()
    return actions


def fills(page):
    return page.execute_script("return plot.data.filter(x => x.fill).map(x => x.fillcolor)")


def test_it_fits_and_loads_nothing(page):
    assert page.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert page.execute_script("return performance.getEntriesByType('resource')") == []
    shows(page, "counts", "69 rows. 3 new rows.")


def test_each_colouring_and_switch_changes_the_map(page):
    menu = Select(page.find_element("id", "layer"))
    assert len(fills(page)) == 2
    menu.select_by_visible_text("spend")
    shows(page, "legend", "10,000")
    assert len(fills(page)) == 2
    page.find_element("id", "robust").click()
    assert len(fills(page)) == 32
    menu.select_by_visible_text("plan")
    shows(page, "legend", "<u>free</u>")
    page.find_element("css selector", "#legend button").click()
    shows(page, "selection", "in 32 cells")
    for switch in ("borders", "landed"):
        before = page.execute_script("return plot.data.length")
        page.find_element("id", switch).click()
        assert page.execute_script("return plot.data.length") < before


def test_pointing_and_clicking_show_a_cell_and_its_rows(page):
    pointer_on(page, 9).perform()
    shows(page, "summary", "Row 1, column 1: 1 row, and 2 new rows")
    pointer_on(page, 9).click().perform()
    shows(page, "selection", "3 rows in 1 cell")
    shows(page, "rows", "n9")
    pointer_on(page, 27).pause(0.5).key_down(Keys.SHIFT).click().key_up(Keys.SHIFT).perform()
    shows(page, "selection", "4 rows in 2 cells")
    page.find_element("id", "clear").click()
    shows(page, "selection", "72 rows")
    page.find_element("id", "more").click()
    assert len(page.find_elements("css selector", "#rows tr")) == 73


def test_the_lasso_selects_cells(page):
    page.find_element("css selector", "[data-val=lasso]").click()
    actions = pointer_on(page, 18).click_and_hold()
    for cell in (21, 53, 50, 18):
        pointer_on(page, cell, actions)
    actions.release().perform()
    shows(page, "selection", "cells")
    assert {35, 36} <= {*page.execute_script("return [...state.cells]")} <= {*range(16, 56)}


def test_the_user_s_text_stays_text_in_the_search_and_the_download(page, tmp_path):
    page.find_element("id", "search").send_keys("ZOË")
    shows(page, "selection", "1 row with that text")
    page.find_element("id", "clear").click()
    pointer_on(page, 0).click().perform()
    shows(page, "rows", TEXTS[0])
    assert page.find_elements("css selector", "b, i, u") == []
    page.execute_cdp_cmd(
        "Page.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    page.find_element("id", "download").click()
    WebDriverWait(page, 10).until(lambda _: (tmp_path / "selection.csv").exists())
    with (tmp_path / "selection.csv").open(encoding="utf-8-sig", newline="") as download:
        names = [row["<i>name</i>"] for row in csv.DictReader(download)]
    assert names == ["n0", TEXTS[0], "'=1+1", *TEXTS[2:]]
