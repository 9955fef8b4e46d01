"""The report of a real sweep, driven in Chromium."""

import io
import json
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import scsweep
from scsweep.analysis.redaction import Redaction
from tests.helpers import cli

SCRIPT, FORMULA, SECRET = "<script>alert(1)</script>", "=1+1", "GSM999_embargoed_trial"


def picky(data):
    if len(data.X) > 100:
        raise FileNotFoundError("/home/someone/my models/weights.pt $\\frac$")
    return data.X[:, :3]


@pytest.fixture(scope="module")
def results(tmp_path_factory, data, warm_ray):
    folder = tmp_path_factory.mktemp("report")
    shutil.copy(data / "b.h5ad", folder / f"{SECRET}.h5ad")
    datasets = [
        {"id": SCRIPT, "path": data / "pbmc.h5ad", "species": "human", "tissue": "blood", "pubmed": "28091601"},
        {
            "id": FORMULA,
            "path": data / "a.h5ad",
            "species": "mouse",
            "tissue": "</select><b>",
            "submitted": "May 2 2020",
        },
        {
            "path": folder / f"{SECRET}.h5ad",
            "restricted": "yes",
            "species": "human",
            "study": "Embargoed",
            "title": "Embargoed",
        },
    ]
    return scsweep.run(datasets, ["pca", "ica", picky], out=folder / "sweep")


@pytest.fixture(scope="module")
def report(results):
    run = cli("report", results.path)
    assert run.stdout.strip() == f"Open the atlas: {(results.path / 'report/index.html').as_uri()}", run.stderr
    assert not run.stderr
    return results.path / "report"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture(params=["file", "sub-path"])
def page(request, browser, report):
    """At the atlas's first page. Any error, dialog or request outside the atlas fails the test."""
    handler = partial(SimpleHTTPRequestHandler, directory=report.parents[1])
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, browser.new_page() as page:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        base = report.as_uri() if request.param == "file" else f"http://127.0.0.1:{server.server_port}/sweep/report"
        faults = []
        for event in ("pageerror", "dialog", "console"):
            page.on(event, faults.append)
        page.on("request", lambda asked: asked.url.startswith((base, "blob:")) or faults.append(asked.url))
        page.goto(f"{base}/index.html")
        yield page
        server.shutdown()
    assert not faults


def rows(page, table="table"):
    script = "t => [...t.tBodies[0].rows].filter(r => !r.hidden).map(r => [...r.cells].map(c => c.textContent.trim()))"
    return page.locator(table).first.evaluate(script)


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    return Path(download.value.path()).read_text()


def test_the_answer_and_the_method_pages_equal_compare(page, results):
    ranks = results.rank()
    assert f"{ranks['method'][0]} leads" in page.locator(".lead").inner_text()
    assert [row[:3] for row in rows(page)] == [
        [r.method, f"{r.width:.0f}", f"{r.score:.3f}"] for r in ranks.itertuples()
    ]
    assert "…/weights.pt" in page.locator("#failures + details").inner_text()
    page.locator("table").get_by_role("link", name="ica").click()
    shown = {
        row[0].removesuffix(" †"): (row[3], row[5]) for row in rows(page, "[aria-label='Paired differences'] table")
    }
    tests = results.compare(metrics=["ari", "held_out", "asw"]).query("method == 'ica'")
    assert {t.metric: (f"{t.difference:+.3f}", f"{t.p_holm:.2g}") for t in tests.itertuples()}.items() <= shown.items()


def test_search_filter_sort_and_download_datasets(page):
    page.get_by_role("link", name="Datasets", exact=True).click()
    page.get_by_label("Species").select_option("human")
    page.get_by_role("button", name="cells").press("Enter")
    assert [row[0] for row in rows(page)] == ["restricted_1", SCRIPT]
    page.keyboard.press("Enter")
    page.reload()
    assert [row[0] for row in rows(page)] == [SCRIPT, "restricted_1"], "the address keeps the view"
    page.get_by_label("Species").select_option("")
    page.get_by_label("Search").fill("=1 MOUSE")
    assert downloaded(page).splitlines()[1].startswith('"\'=1+1","rna","mouse","</select><b>",80,1000,0')
    page.get_by_role("link", name=FORMULA).click()
    assert page.locator("h1").inner_text() == FORMULA
    assert page.locator(".maps img").count() == 8


def test_the_explorer_averages_like_compare_and_drills_down(page, results):
    page.get_by_role("link", name="Explorer").click()
    table = pd.read_csv(io.StringIO(downloaded(page))).set_index("method")
    assert table["rank_by_labels"].to_dict() == pytest.approx(
        results.rank().set_index("method")["mean_rank"].to_dict(), abs=1e-6
    )
    assert table.at["ica", "nmi"] == pytest.approx(results.compare(metrics="nmi")["method_mean"][0], abs=1e-6)
    page.get_by_label("Family").select_option("classical")
    page.get_by_label("Tissue").select_option("blood")
    page.get_by_role("combobox", name="Dataset").select_option(SCRIPT)
    page.get_by_role("button", name="ari", exact=True).click()
    page.reload()
    values = (
        results.table()
        .query("dataset == @SCRIPT and metric == 'ari' and method in ['pca', 'ica']")
        .sort_values("value")
    )
    ari = [title.strip() for title in page.locator("thead th").all_text_contents()].index("ari")
    assert [[row[0], row[ari]] for row in rows(page)] == [[v.method, f"{v.value:.3f}"] for v in values.itertuples()]
    page.get_by_role("link", name="Open this dataset").click()
    assert page.locator("h1").inner_text() == SCRIPT
    assert json.loads(page.locator("script[type='application/ld+json']").text_content())["name"] == SCRIPT


def test_every_page_fits_a_phone_and_has_no_broken_link(page, report):
    base, targets = page.url.removesuffix("index.html"), set()
    page.set_viewport_size({"width": 360, "height": 740})
    for path in sorted(report.rglob("*.html")):
        page.goto(base + path.relative_to(report).as_posix())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        targets.update(page.eval_on_selector_all("a, img", "all => all.map(e => e.href || e.src)"))
    outside = {target for target in targets if not target.startswith(base)}
    assert outside == {"https://pubmed.ncbi.nlm.nih.gov/28091601/"}
    assert all((report / target.removeprefix(base).partition("#")[0]).is_file() for target in targets - outside)


def test_nothing_restricted_or_local_is_published(report, results, data):
    files = [path for path in report.rglob("*") if path.is_file()]
    content = b"".join(path.read_bytes() + str(path.relative_to(report)).encode() for path in files).lower()
    for secret in ("gsm999", "embargoed", str(data), str(results.path), "someone"):
        assert secret.lower().encode() not in content, secret
    assert len(list((report / "maps").iterdir())) == 2
    for name in ("scores", "datasets"):
        assert f"\n'{FORMULA}," in (report / f"tables/{name}.csv").read_text()
    assert len(json.loads((report / "catalogue.json").read_text())["datasets"]) == 3


def test_every_figure_is_there_in_both_formats(report):
    kinds = [
        "rank-labels",
        "differences",
        "scores-biology",
        "scores-shape",
        "probes",
        "run-time",
        "baselines",
        "all-methods",
    ]
    for suffix in ("png", "pdf"):
        names = {re.sub(r"^maps-.*", "maps", path.stem) for path in report.glob(f"figures/*.{suffix}")}
        assert names == {"cohort", "maps", *(f"rna-{kind}" for kind in kinds)}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("No file: '/data/lab x/a.h5ad'", "No file: '…/a.h5ad'"),
        ("C:\\Users\\me\\a.csv and ~/x/b.csv", "…/a.csv and …/b.csv"),
        ("https://example.org/a/b.h5ad, 1/2, CD4+/CD25/x", "https://example.org/a/b.h5ad, 1/2, CD4+/CD25/x"),
    ],
)
def test_local_paths_lose_their_folders(results, text, shown):
    assert Redaction(results.manifest, cut_folders=True).text(text) == shown


def test_a_sweep_with_nothing_finished_and_one_of_the_first_format(results, tmp_path):
    shutil.copy(results.path / "sweep.json", tmp_path)
    assert "Nothing can be ranked yet" in scsweep.load(tmp_path).report().read_text()
    assert "24 pending" in cli("compare", tmp_path).stdout
    assert "pca" in scsweep.load(Path(__file__).parents[1] / "stored/0.1.0").report(tmp_path / "old").read_text()
