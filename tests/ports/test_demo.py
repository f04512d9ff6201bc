"""The demo from its archive, in headless Chromium. Screenshots go to build-web."""

import math
import os
import re
import shutil
import subprocess
import sys

import pytest
from install_helpers import MODELS, write_three_formats
from onnx_helpers import DIGITS, ROOT, parse
from port_helpers import unpacked
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

MARKUP = "<img src=x onerror=\"document.title='run'\">"
# In a square of 100, as a hand would draw them.
DIGIT_STROKES = {
    0: [[(50 + 22 * math.sin(step * math.pi / 8), 50 - 35 * math.cos(step * math.pi / 8)) for step in range(17)]],
    1: [[(52, 15), (50, 50), (49, 85)]],
    2: [[(30, 30), (40, 17), (58, 17), (66, 32), (56, 55), (32, 83), (72, 83)]],
    3: [[(32, 22), (50, 15), (65, 25), (60, 42), (46, 48), (64, 55), (68, 72), (54, 85), (32, 80)]],
    4: [[(48, 15), (28, 60), (74, 60)], [(62, 32), (56, 86)]],
    6: [[(56, 15), (40, 32), (32, 58), (38, 80), (55, 85), (68, 72), (60, 56), (36, 62)]],
    7: [[(30, 17), (68, 17), (56, 50), (44, 85)], [(36, 50), (72, 50)]],
}


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for flag in "headless", "no-sandbox", "window-size=1100,800", "disable-background-networking":
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture(scope="module", params=["isolated", "plain"])
def site(request, tmp_path_factory):
    folder = unpacked("-web-demo.tar.gz", tmp_path_factory.mktemp("site"))
    servers = {
        "isolated": [ROOT / "web/demo/serve.py", folder, "0"],
        "plain": ["-m", "http.server", "--bind=127.0.0.1", f"--directory={folder}", "0"],
    }
    with subprocess.Popen([sys.executable, "-u", *servers[request.param]], stdout=subprocess.PIPE, text=True) as server:
        yield request.param, re.search(r"http://[\d.:]+", server.stdout.readline())[0] + "/demo/"
        server.terminate()


class Page:
    def __init__(self, browser):
        self.browser = browser

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def wait_for(self, name, pattern):
        WebDriverWait(self.browser, 60, 0.05).until(lambda _: re.search(pattern, self[name].text), f"{name}: {pattern}")

    def draw(self, strokes, size):
        pad = self["pad"]
        actions = webdriver.ActionChains(self.browser, duration=0)
        for stroke in strokes:
            for index, point in enumerate(stroke):
                actions.move_to_element_with_offset(
                    pad, *(round((p - 50) * size * pad.size["width"] / 100) for p in point)
                )
                if index == 0:
                    actions.click_and_hold()
            actions.release()
        actions.perform()

    def drop(self, path, name):
        script = """
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([Uint8Array.from(arguments[0])], arguments[1]));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
        """
        self.browser.execute_script(script, list(path.read_bytes()), name)


@pytest.fixture
def page(browser, site):
    browser.get(site[1])
    page = Page(browser)
    page.wait_for("digit-status", "Ready")
    yield page
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("size", [1, 0.5])
def test_a_drawn_digit_is_classified(page, size):
    for digit, strokes in DIGIT_STROKES.items():
        page.draw(strokes, size)
        page.wait_for("guess", f"^{digit}$")
        page["clear"].click()
        page.wait_for("guess", "^$")


def test_a_chosen_model_is_described_and_timed_on_the_threads_that_the_page_allows(page, site):
    page.draw(DIGIT_STROKES[3], 1)
    page["file"].send_keys(str(DIGITS))
    threads = min(len(os.sched_getaffinity(0)), 4) if site[0] == "isolated" else 1
    page.wait_for("model-status", rf"\d ms a run on {f'{threads} threads' if threads > 1 else 'one thread'}")
    assert (page["inputs"].text, page["outputs"].text) == (
        "image float32 [batch, 1, 8, 8]",
        "probabilities float32 [1, 10]",
    )
    page["sizes"].find_element("tag name", "input").send_keys("28\t")
    page.wait_for("outputs", r"\[128, 10\]")
    page.browser.save_screenshot(ROOT / f"build-web/demo-{site[0]}.png")


def test_each_format_can_be_dropped(page, tmp_path):
    write_three_formats(tmp_path)
    for name in MODELS:
        page.drop(tmp_path / name, name)
        page.wait_for("model-status", "ms a run")
        assert page["name"].text == name and page["outputs"].text.endswith("float32 [1, 4]")


def test_text_from_a_file_stays_text(page, tmp_path):
    model = parse("g (float[n] x) => (float[n] y) { y = Relu(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = MARKUP
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = MARKUP
    (tmp_path / "named").write_bytes(model.SerializeToString())
    page.drop(tmp_path / "named", MARKUP)
    page.wait_for("model-status", "ms a run")
    assert all(MARKUP in page[name].text for name in ("name", "inputs", "sizes"))

    model.graph.node[0].op_type = MARKUP
    (tmp_path / "refused").write_bytes(model.SerializeToString())
    page.drop(tmp_path / "refused", "refused")
    page.wait_for("model-status", "UnsupportedError: .*" + re.escape(MARKUP))
    assert not page["report"].is_displayed()
    assert not page.browser.find_elements("tag name", "img") and page.browser.title != "run"


def test_a_file_that_is_no_model_is_refused(page):
    page.drop(ROOT / "LICENSE", "LICENSE")
    page.wait_for("model-status", "ModelError")
