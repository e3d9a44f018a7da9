"""The pages in Chromium, from disk, built from a real run."""

import json
import re
import shutil
import zipfile
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from conformance.cli import main

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome", "chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium on PATH")

MARKUP = "</script><img src=x onerror=alert(1)>"
CASES = f"""
import numpy as np
import onnx

from conformance.authoring import Example
from conformance.authoring import family
from conformance.authoring import model
from conformance.authoring import operator


@operator("Neg", np.negative, size={{"small": "A", "wide": "A B"}})
def negation(c, size):
    c.require(c.dtype in (np.float32, np.float64) and c.version == 13)
    return c.call(c.tensor(size))


@family("odd/names")
def names(draw):
    made = model("g (float[2] x) => (float[2] y) {{ y = Abs(x) }}", 13)
    made.graph.output[0].name = made.graph.node[0].output[0] = {MARKUP!r}
    return Example(made, [{{"x": draw.array([2])}}], np.abs)
"""
ADAPTER = f"""
import onnxruntime

from conformance_worker.adapter import Adapter


class Flawed(Adapter):
    def load(self, model):
        return onnxruntime.InferenceSession(model.data)

    def run(self, session, inputs, model):
        (y,) = session.run(None, inputs)
        if y.dtype == "float64":
            raise ValueError({MARKUP!r})
        y.flat[0] += y.ndim == 2 or model.outputs[0].name.startswith("<")
        return [y]
"""


@pytest.fixture(scope="module")
def site(make_cli):
    """One run as `linux`, and as `windows` with one result changed and one case under an id with markup."""
    cli = make_cli()
    (cli.folder / "odd.py").write_text(CASES)
    (cli.folder / "flawed.py").write_text(ADAPTER)
    ran = cli(
        "run", "-n1", "--cases=odd.py", "--importer=flawed.py:Flawed", "--importer=onnxruntime", "--out=runs/linux"
    )
    assert ran.status == 1, ran.err
    runs = cli.folder / "runs"
    shutil.copytree(runs / "linux", runs / "windows")
    for env in ("linux", "windows"):
        (runs / env / "run.json").write_text(json.dumps(cli.about(runs / env) | {"env": env}))
    rows = cli.results("runs/windows")
    rows["Neg/13/f32-static", "onnxruntime"].update(verdict="crash", message=MARKUP)
    rows["odd", ""] = rows["odd/names/plain", "Flawed"] | {"case": f"{MARKUP}/{MARKUP}", "verdict": "timeout"}
    (runs / "windows/results.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows.values()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX_CONFORMANCE_CACHE", cli.variables["ONNX_CONFORMANCE_CACHE"])
        assert main(["report", str(runs), "--out", str(cli.folder / "site")]) == 0
    return cli.folder / "site"


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser, site):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
    page.goto((site / "index.html").as_uri())
    yield page
    page.close()
    assert not problems


def query(page):
    return parse_qs(urlsplit(page.url).query)


def test_search_and_filters_stay_in_the_url(page):
    page.get_by_label("Search all findings").fill("neg flawed")
    page.keyboard.press("Enter")
    rows = page.locator(".filtered > li:visible")
    expect(rows).to_have_count(2)
    page.locator("[name=verdict]").select_option("error")
    assert query(page) == {"q": ["neg flawed"], "verdict": ["error"]}
    page.reload()
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("only when dtype=f64")
    page.locator("#filters [name=q]").fill("nonesuch")
    expect(page.get_by_role("status")).to_contain_text("0 of 5 match")


def test_a_filter_that_this_report_lacks_matches_nothing(page, site):
    page.goto((site / "pages/findings.html").as_uri() + "?importer=gone")
    expect(page.get_by_role("status")).to_contain_text("0 of 5 match")
    expect(page.locator(".filtered > li")).to_have_count(5)
    expect(page.locator(".filtered > li:visible")).to_have_count(0)


def test_a_finding_opens_with_its_case_values_and_download(page):
    page.locator("li", has_text="only when size=wide").get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("Flawed gives wrong values for Neg")
    expect(page.locator(".graph .blamed")).to_have_text("Neg")
    _, want, got, _ = page.locator(".values .wrong td").all_inner_texts()
    assert float(got) == pytest.approx(float(want) + 1, abs=1e-6)
    expect(page.locator(".facts")).to_contain_text("onnx.reference")
    expect(page.locator(".facts a")).to_have_attribute("href", "https://onnx.ai/onnx/operators/onnx__Neg.html")
    with page.expect_download() as download:
        page.get_by_text("Download the reproducer").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert {"model.onnx", "report.md", "input_0.pb"} <= {name.split("/")[-1] for name in archive.namelist()}


def test_the_heat_map_opens_into_dtypes_and_cases(page):
    page.get_by_role("link", name="Operators").click()
    page.locator("[name=kind]").select_option("operators")
    expect(page.locator(".map tbody tr:visible")).to_have_count(1)
    page.locator(".map td.grave a:visible").click()
    page.locator("#tables").get_by_role("link", name="f64").click()
    assert (query(page)["importer"], query(page)["dtype"]) == (["Flawed"], ["f64"])
    cases = page.locator("#cases tbody tr")
    assert cases.count() > 1
    assert all("/f64-" in row and "error" in row for row in cases.all_inner_texts())
    cases.first.get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("Flawed fails on Neg")


def test_on_every_page_markup_is_text_links_lead_somewhere_and_a_phone_does_not_scroll_sideways(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    shown = set()
    for path in site.rglob("*.html"):
        page.goto(path.as_uri())
        assert page.locator("img").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        shown |= {re.split("[-.]", path.name)[0]} if MARKUP in page.locator("main").text_content() else set()
        for link in re.findall(r'href="(?!https:|data:)([^"?#]+)', path.read_text(encoding="utf-8")):
            assert (path.parent / unquote(link)).is_file(), (path, link)
    assert {"index", "findings", "flawed", "cases", "map", "diff"} <= shown
    page.goto(next(site.glob("pages/flawed-odd-names*.html")).as_uri())
    expect(page.locator(".graph")).to_contain_text(MARKUP[:30])
