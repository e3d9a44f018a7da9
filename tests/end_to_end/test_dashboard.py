"""Reads the pages in Chromium, from disk, as they are built from the real runs of `two_nights`."""

import json
import re
import shutil
import zipfile
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
import two_nights
from two_nights import MARKUP

from conformance.cli import main

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome", "chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium on PATH")

LINUX, WINDOWS, PREVIOUS = "linux-odd.py", "windows-odd.py", "previous-linux-odd.py"
UPGRADE = f"pages/diff-{PREVIOUS}--{LINUX}.html"


@pytest.fixture(scope="module")
def site(make_cli):
    cli = make_cli()
    runs = two_nights.make(cli)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX_CONFORMANCE_CACHE", cli.variables["ONNX_CONFORMANCE_CACHE"])
        assert main(["report", str(runs), "--include-models", "--out", str(cli.folder / "site")]) == 0
    return cli.folder / "site"


@pytest.fixture(scope="module")
def tab():
    """One tab serves all tests, since a new one costs more than a test."""
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_page()


@pytest.fixture
def page(tab, site):
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "dialog": lambda dialog: (problems.append(dialog.message), dialog.dismiss()),
        "request": lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.visit = lambda path: tab.goto(f"{site.as_uri()}/{path}")
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not problems


def query(page):
    return parse_qs(urlsplit(page.url).query)


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def titles(page, rows=".filtered"):
    return [text.removeprefix("Flawed · ") for text in texts(page, f"{rows} > li > div > a")]


def tick(page, name, *values):
    page.locator(f".menu[data-name={name}] summary").click()
    for value in values:
        page.locator(f"[name={name}][value='{value}']").check()
    page.keyboard.press("Escape")


def follow(link):
    """Waits for the next page to load. A click also replaces the old page's state, which counts as a navigation."""
    with link.page.expect_event("load"):
        link.click()


def open_finding(page, words):
    page.visit(f"pages/findings.html?q={words}")
    follow(page.locator(".filtered > li > div > a").first)


def test_the_front_page_has_three_scores_of_the_latest_release_and_leads_to_the_importer(page):
    page.visit("index.html")
    name, supports, right, refuses, wrong, crashes, _ = texts(page, "#scores tr:has-text('Flawed') > *")
    assert name.startswith("Flawed 1.10")
    assert [re.search(r"\d+ of \d+", cell)[0] for cell in (supports, right, refuses)] == [
        "98 of 158",
        "76 of 98",
        "0 of 3",
    ]
    assert (wrong, crashes) == ("22", "3")
    follow(page.locator("#scores").get_by_role("link", name="22"))
    assert page.url.split("?")[0].endswith("importer-Flawed.html")
    assert sorted(titles(page, "#open")) == ["Abs", "Neg", "Sign", "Sinh"]


def test_an_importers_page_has_its_news_sites_scope_and_differences(page):
    page.visit("pages/importer-Flawed.html")
    assert texts(page, ".tile") == ["2 new", "0 worse", "1 fixed", "1 improved"]
    assert not page.locator(".rows li:not([data-importer=Flawed])").count()
    verdicts = [row.get_attribute("data-verdict") for row in page.locator("#open > li").all()]
    assert verdicts.index("crash") < verdicts.index("accepts-invalid") < verdicts.index("error")
    assert re.fullmatch(r"flawed\.py:\d+", texts(page, "#open [data-verdict=error] .site")[0])
    assert "15 cases, of which 15 fail (operator Sinh)" in texts(page, "#scope")[0]
    assert "out of scope: operator Sinh" in texts(page, "#open > li")[-1]
    by_os, by_version = texts(page, ".difference > summary")
    assert by_os == "linux on odd.py → windows on odd.py: 1 changed verdict"
    assert by_version.startswith("previous-linux on odd.py → linux on odd.py")


def test_findings_of_older_releases_come_last_and_name_the_release_that_fixed_them(page):
    page.visit("index.html")
    assert "Add" not in titles(page, "#gravest")
    page.visit("pages/findings.html")
    assert (titles(page)[-1], texts(page, ".filtered .tag.pass")) == ("Add", ["fixed in 1.10"])
    follow(page.locator(".filtered > li > div > a").last)
    assert (texts(page, "h1")[0][:10], texts(page, ".state")[0][:14]) == ("Flawed 1.9", "Fixed in 1.10.")
    assert "First seen 2020-01-01" in texts(page, ".facts")[0]


def test_a_new_crash_stands_before_an_accepted_invalid_model_everywhere(page, site):
    for path in ("index.html", "pages/importer-Flawed.html", "pages/changes.html", UPGRADE):
        page.visit(path)
        assert texts(page, ".rows > li > .tag")[:2] == ["↯ crash", "◆ accepts-invalid"], path
    summary = (site / "summary.md").read_text(encoding="utf-8")
    assert summary.index("crash, new") < summary.index("accepts-invalid, new")


def test_fixed_means_that_no_case_fails_and_improved_is_apart(page):
    page.visit("index.html")
    assert (titles(page, "#fixed + ul"), titles(page, "#partly-fixed + ul")) == (["Add"], ["Sign"])
    follow(page.locator(".tile", has_text="improved"))
    assert (texts(page, "h2:visible"), titles(page)) == (["Improved 1"], ["Sign"])


def test_a_score_that_fell_through_new_cases_shows_its_gain_on_the_common_ones(page):
    page.visit("pages/importer-Flawed.html")
    assert texts(page, "#scores [data-score=supports] .delta.pass") == ["+11.5"]
    assert "The cases changed since the last run" in page.locator("main").inner_text()
    ends, note = texts(page, "figure[data-score=supports] small")[:2]
    assert ends == "75.2% 2020-01-01 62.0% 2020-01-02"
    assert note == "The cases changed on 2020-01-02: +11.5 on those in common."
    assert "L" not in page.locator("figure[data-score=supports] path:not(.break)").first.get_attribute("d")


def test_the_badge_has_the_front_pages_own_figures(page, site):
    page.visit("index.html")
    (headline,) = texts(page, "#headline")
    assert headline == "13 open findings, 2 new"
    assert texts(page, ".tile")[0] == "2 new"
    assert f">{headline}<" in (site / "badge.svg").read_text(encoding="utf-8")
    follow(page.locator("#headline"))
    assert len(titles(page)) == 13


def test_filters_take_several_values_combine_and_stay_in_the_url(page):
    page.visit("index.html")
    page.get_by_label("Search all findings").fill("neg")
    with page.expect_event("load"):
        page.keyboard.press("Enter")
    tick(page, "verdict", "error", "crash")
    assert query(page) == {"q": ["neg"], "verdict": ["crash", "error"]}
    page.reload()
    assert (titles(page), texts(page, "h1")) == (["onnxruntime · Neg", "Neg"], ["Findings 2"])
    tick(page, "importer", "Flawed")
    assert texts(page, ".where") == ["7 cases in linux on odd.py and in 2 more"]
    page.locator("[name=env]").select_option(WINDOWS)
    assert texts(page, ".where") == ["6 cases in windows on odd.py"]
    page.visit(f"pages/findings.html?status=new&env={WINDOWS}")
    assert texts(page, "#matches") == ["0 of 14 match"]
    page.visit("pages/findings.html?importer=gone")
    assert titles(page) == []


def test_filters_narrow_an_operators_cases_and_findings_and_change_no_score(page):
    page.visit("pages/cases-Neg.html?importer=Flawed")
    scores = texts(page, "#tables td")
    assert texts(page, "h2")[-2] == "Findings in these cases 2"
    tick(page, "verdict", "error")
    page.locator("[name=q][placeholder*=Case]").fill("static")
    assert texts(page, "#tables td") == scores
    cases = texts(page, "#cases tbody tr")
    assert cases and all("f64-static" in case and "error" in case for case in cases)
    assert texts(page, "h2")[-2:] == ["Findings in these cases 1", f"Cases {len(cases)}"]
    assert texts(page, ".where") == [f"{len(cases)} cases in linux on odd.py"]


def test_an_operators_name_finds_all_that_concerns_it_and_itself_first(page):
    page.visit("pages/findings.html?q=sin&importer=Flawed")
    assert titles(page)[:3] == ["Sin", "Sinh", "Sinh"]
    assert texts(page, "#subject a") == ["Sin"]
    for operator in ("Ceil", "Floor", "Round"):
        page.locator("#filters [name=q]").fill(operator)
        assert titles(page) == ["several operators"]
    page.visit(f"pages/map-{LINUX}.html?q=sinh")
    assert texts(page, ".map tbody th") == ["Sinh"]


def test_a_diffs_rows_list_their_cases_and_what_was_unscored_before(page):
    page.visit(UPGRADE)
    assert titles(page, "section:has-text('not scored before') .rows") == ["Add"]
    fixed = page.locator("[data-status=fixed]")
    fixed.locator("summary").click()
    listed = re.findall(r"Add/14/\S+", fixed.inner_text())
    assert len(set(listed)) == 15
    page.locator("#filters [name=q]").fill(listed[-1])
    assert (titles(page), texts(page, "h2:visible")) == (["Add"], ["Fixed in B 1"])


def test_valid_cases_colour_the_heat_map_and_invalid_ones_are_marked_apart(page):
    page.visit(f"pages/map-{LINUX}.html")
    for operator, colour, aside in [("Sub", "pass", ["↯"]), ("Mul", "pass", ["◆"]), ("Sin", "grave", [])]:
        cell = f"[data-subject={operator}] td:last-child"
        assert (page.locator(cell).get_attribute("class").split()[0], texts(page, f"{cell} .aside")) == (colour, aside)
    follow(page.locator("[data-subject=Sub] td:last-child a"))
    assert texts(page, "#tables td.pass .aside") == ["↯", "↯"]


def test_the_heat_map_is_one_tab_stop_and_opens_into_dtypes_and_cases_by_keyboard(page):
    page.visit(f"pages/map-{LINUX}.html?kind=operators")
    assert page.locator(".map a:not([tabindex='-1'])").count() == 1
    page.locator(".menu summary").last.focus()
    for key in ["Tab", *["ArrowDown"] * 5, "ArrowUp", "End", "ArrowLeft", "ArrowRight"]:
        page.keyboard.press(key)
    assert page.locator(".map a:not([tabindex='-1'])").count() == 1
    with page.expect_event("load"):
        page.keyboard.press("Enter")
    page.locator("#tables").get_by_role("link", name="f64").click()
    assert (texts(page, "h1"), query(page)) == (["Neg"], {"env": [LINUX], "importer": ["Flawed"], "dtype": ["f64"]})
    assert all("/f64-" in row and "error" in row for row in texts(page, "#cases tbody tr"))
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Flawed fails on Neg only when the element type is float64")


def test_the_support_table_agrees_with_its_files_and_tells_untested_from_not_allowed(page, site):
    def row():
        return dict(zip(texts(page, ".support .dtype"), texts(page, ".support tbody:first-of-type td"), strict=False))

    page.visit("pages/support.html?importer=Flawed&q=neg&dtype=f32&dtype=f64&dtype=i8&dtype=u8&opset=13")
    assert row() == {"f32": "✗", "f64": "○", "i8": "?", "u8": ""}
    page.locator("[name=opset]").select_option("12")
    assert row() == {"f32": "?", "f64": "?", "i8": "?", "u8": ""}
    page.visit("pages/support.html?importer=Flawed&q=sin&dtype=f64&opset=9")
    operators = json.loads((site / "support/Flawed.json").read_bytes())["operators"]
    sin = next(each for each in operators if (each["operator"], each["version"]) == ("Sin", 7))
    for shapes, symbol, status in [("static", "✗", "wrong"), ("dynamic", "✓", "supported")]:
        page.locator("[name=shapes]").select_option(shapes)
        assert (row()["f64"], sin["dtypes"]["f64"][shapes]["status"]) == (symbol, status)
    tick(page, "importer", "onnxruntime")
    assert texts(page, ".support tbody:first-of-type .who") == ["onnxruntime", "Flawed"]


def test_a_finding_shows_whole_values_with_the_first_difference_and_has_a_download(page):
    open_finding(page, "neg wrong-value")
    expect(page.locator("h1")).to_have_text("Flawed gives wrong values for Neg only when the rank of X is 2")
    expect(page.locator(".graph .blamed")).to_have_text("Neg")
    _, want, got, mark = page.locator(".values .wrong td").all_inner_texts()
    assert (float(got), mark) == (pytest.approx(float(want) + 1, abs=1e-6), "✗ first difference")
    expect(page.locator("#why + p")).to_contain_text("onnx.reference. Other importers that pass it: onnxruntime.")
    link = "https://onnx.ai/onnx/operators/onnx__Neg.html#l-onnx-op-neg-13"
    expect(page.get_by_role("link", name="Neg, version 13")).to_have_attribute("href", link)
    with page.expect_download() as download:
        page.get_by_text("Download the reproducer").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert {"model.onnx", "report.md", "input_0.pb"} <= {name.split("/")[-1] for name in archive.namelist()}


def test_a_bug_report_names_its_download_and_the_python_version(page, site):
    open_finding(page, "neg wrong-value")
    report = page.locator("#report").text_content()
    python = json.loads((site.parent / "runs/linux/run.json").read_bytes())["python"]
    assert page.get_by_text("Download the reproducer").get_attribute("href") in report
    assert python in report
    assert "{'" not in report


def test_search_matches_whole_words_any_case_of_a_finding_and_dtypes(page):
    def found(words):
        page.locator("#filters [name=q]").fill(words)
        return titles(page)

    page.visit("pages/findings.html?importer=Flawed&release=current")
    assert (found("eg"), found("Or")) == ([], [])
    assert (found("Neg f64"), found("Neg float32"), found("Neg i8")) == (["Neg"], ["Neg"], [])
    page.locator("#filters [name=q]").fill("Sign/13/f64-symbolic")
    expect(page.locator(".filtered > li > div > a")).to_have_text(["Flawed · Sign"])


def test_an_improved_row_opens_the_cases_that_now_pass(page):
    page.visit("index.html")
    follow(page.locator("#partly-fixed + ul > li > div > a"))
    listed = re.findall(r"Sign/13/\S+", page.locator("details.cases[open]").inner_text())
    assert listed and all("/f32-" in case for case in listed)


def test_a_shared_link_shows_its_list_and_back_keeps_show_all_and_the_place(page):
    page.visit("pages/importer-Flawed.html?verdict=error")
    expect(page.locator("#open > li").first).to_be_in_viewport()
    page.visit("pages/support.html")
    page.get_by_role("button", name="Show all").click()
    rows = page.locator(".support tbody").count()
    page.locator(".support tbody", has_text="Sinh").last.locator("td a").first.click()
    page.go_back()
    expect(page.locator(".support tbody")).to_have_count(rows)
    expect(page.locator(".support tbody", has_text="Sinh").last).to_be_in_viewport()


def test_support_marks_an_inferred_opset_keeps_the_shapes_and_knows_when_an_operator_began(page):
    page.visit("pages/support.html?importer=onnxruntime&q=Neg&dtype=f32&opset=14&shapes=dynamic")
    assert texts(page, ".support tbody:first-of-type td") == ["≈"]
    follow(page.locator(".support td a").first)
    assert query(page)["shapes"] == ["dynamic"]
    assert not [row for row in texts(page, "#cases tbody th") if "static" in row]
    page.visit("pages/support.html?q=Swish&opset=13")
    assert texts(page, "#absent")[0].startswith("Swish does not exist at opset 13.")


def test_a_copy_button_can_be_used_again(page):
    page.context.grant_permissions(["clipboard-write"])
    open_finding(page, "neg wrong-value")
    label = (button := page.locator("[data-copy]").first).inner_text()
    button.click()
    expect(button).to_have_text("Copied")
    expect(button).to_have_text(label)


def test_on_a_phone_focus_stays_clear_of_the_sticky_column(page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.visit("pages/support.html?importer=onnxruntime&q=Neg")
    page.locator(".support td a").last.focus()
    page.locator(".scroll.tall").evaluate("each => { each.scrollLeft = 400; }")
    page.keyboard.press("ArrowLeft")
    sticky, focused = page.locator(".support tbody th").first.bounding_box(), page.locator(":focus").bounding_box()
    assert focused["x"] >= sticky["x"] + sticky["width"] - 1


OVERFLOWING = """[...document.querySelectorAll("nav a, h1, th, .tag, .rows a")]
    .filter((each) => each.checkVisibility() && each.scrollWidth > each.clientWidth + 1 && each.clientWidth)
    .map((each) => each.textContent)"""


def test_on_every_page_markup_is_text_links_lead_somewhere_and_a_phone_cuts_nothing(page, site):
    page.set_viewport_size({"width": 320, "height": 640})
    shown = set()
    for path in site.rglob("*.html"):
        content = path.read_text(encoding="utf-8")
        for link in re.findall(r'href="(?!https:|data:)([^"?#]+)', content):
            assert (path.parent / unquote(link)).is_file(), (path, link)
        if path.name.startswith(("flawed-", "cases-")) and "onerror" not in content and "Sin" not in content:
            continue
        page.goto(path.as_uri())
        facts = f"[document.images.length, document.documentElement.scrollWidth, {OVERFLOWING}]"
        assert page.evaluate(facts) == [0, 320, []], path
        shown |= {re.split("[-.]", path.name)[0]} if MARKUP in page.locator("main").text_content() else set()
    assert {"index", "importer", "findings", "flawed", "cases", "map", "diff"} <= shown
    pages = site.glob("pages/flawed-abs*.html")
    (wrong_values,) = (path for path in pages if "<h1>Flawed gives wrong values" in path.read_text(encoding="utf-8"))
    page.goto(wrong_values.as_uri())
    expect(page.locator(".graph")).to_contain_text(MARKUP[:30])
