"""The built site in Chromium, at a desktop's width and a phone's. `make test-site` runs this."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urldefrag

import pytest
from selenium.webdriver.support.wait import WebDriverWait

SITE = Path(__file__).parents[1] / "site"
SURVEY = """
const all = selector => [...document.querySelectorAll(selector)];
const prose = document.querySelector("article").cloneNode(true);
prose.querySelectorAll("code, math").forEach(node => node.remove());
return {
    ids: all("[id]").map(node => node.id),
    links: all("a[href]").map(node => node.href),
    formulas: all("math").length,
    faults: [
        ...all("img").filter(node => !node.naturalWidth || !node.alt).map(node => node.src),
        ...all("math").filter(node => !node.getBoundingClientRect().width).map(n => n.textContent),
        ...all("merror, .arithmatex").map(node => node.textContent),
        ...all("math").flatMap(node => node.textContent.match(/\\\\\\w+/g) ?? []),
        ...(prose.textContent.match(/\\$[^$]+\\$|\\]\\(|\\| ---/g) ?? []),
        ...performance.getEntriesByType("resource").map(entry => entry.name)
            .filter(name => !name.startsWith(location.origin)),
        ...(document.documentElement.scrollWidth > innerWidth ? ["wider than the window"] : []),
    ],
};
"""


@pytest.fixture(scope="module")
def address():
    handler = partial(SimpleHTTPRequestHandler, directory=SITE)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_no_picture_link_or_formula_is_broken(browser, address):
    pages = {}
    for file in SITE.rglob("index.html"):
        browser.get(url := address + file.relative_to(SITE).as_posix().removesuffix("index.html"))
        pages[url] = browser.execute_script(SURVEY)
    assert len(pages) > 20 and sum(page["formulas"] for page in pages.values()) > 20
    assert {url: page["faults"] for url, page in pages.items() if page["faults"]} == {}
    for link in {link for page in pages.values() for link in page["links"]}:
        url, anchor = urldefrag(link)
        if url in pages:
            assert not anchor or anchor in pages[url]["ids"], link
        elif url.startswith(address):
            assert (SITE / url.removeprefix(address)).is_file(), link


def test_search_finds_a_page(browser, address):
    browser.get(address)
    if (button := browser.find_element("css selector", "header [for=__search]")).is_displayed():
        button.click()
    field = browser.find_element("name", "query")
    WebDriverWait(browser, 10).until(lambda _: field.is_displayed())
    field.click()
    field.send_keys("MiniSom")
    result = ".md-search-result__link[href*=moving]"
    WebDriverWait(browser, 30).until(lambda _: browser.find_elements("css selector", result))
