"""index.html in Chromium as a visitor uses it, on real result and benchmark files."""

import gzip
import json
import re
import shutil

import pytest
from page_helpers import cells, ops, publish
from playwright.sync_api import expect
from result_samples import REAL

CLIPS = "softmax, log_softmax and cross_entropy clip a logit at 64 below the largest"


def real_lines(prefix):
    (path,) = REAL.glob(f"{prefix}*.jsonl.gz")
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def write(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def copy_of_real(folder):
    return shutil.copytree(REAL, folder / "site")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return publish(copy_of_real(tmp_path_factory.mktemp("real")))


def background(locator):
    return locator.evaluate("node => getComputedStyle(node).backgroundColor")


def test_it_opens_on_the_serious_faults_with_their_evidence(page, site):
    page.goto(site)
    fault = page.locator(".fault-list", has_text="paddle-cpu").locator(".fault").first
    expect(fault.locator("h3")).to_have_text(f"✕serious {CLIPS}")
    expect(fault.locator("dd")).to_contain_text(
        [
            "log_softmax(float32[2])",
            "result[1] is -64",
            "-200",
            "Builds them from other ops",
            "PaddlePaddle/Paddle/issues/69859",
            "xbackend repro -b paddle-cpu log_softmax/correctness/float32/gap-of-200 > fault.py",
        ]
    )
    expect(page.locator("#showing")).to_contain_text("pip install")
    expect(page.locator(".fault .badge:not(.serious)")).to_have_count(0)


def test_a_cells_colour_follows_its_severity_and_not_a_missing_dtype(page, site):
    page.goto(site + "#view=ops&q=mlx+0.32")
    expect(cells(page, "add")).not_to_contain_text("unsupported")
    expect(cells(page, "log_softmax")).to_have_class(re.compile("edge"))
    expect(cells(page, "optimizer_step")).to_have_class(re.compile("serious"))
    assert background(cells(page, "log_softmax")) != background(cells(page, "optimizer_step"))


def test_links_to_a_cause_and_a_case_survive_a_new_column(page, tmp_path):
    folder = copy_of_real(tmp_path)
    page.goto(publish(folder))
    page.get_by_role("link", name=CLIPS).click()
    to_cause, machine = page.url, page.locator("#cases header .fine").inner_text().partition(" · ")[2]
    page.get_by_role("link", name="Link to this case").first.click()
    to_case = page.url
    header, *rest = real_lines("paddle")
    write(folder / "other.jsonl", [header | {"chip": "A chip that sorts first", "date": "2020-01-01"}, *rest])
    site = publish(folder)
    for url, text in ((to_cause, CLIPS), (to_case, "is -64, expected -200")):
        page.goto(url)
        page.reload()
        expect(page.get_by_role("dialog")).to_contain_text(text)
        expect(page.locator("#cases header")).to_contain_text(machine)
    for fragment in ("cause=paddle-softmax-clips-at-64", "case=log_softmax/correctness/float32/gap-of-200"):
        page.goto(f"{site}#{fragment}")
        expect(page.get_by_role("dialog")).to_contain_text("is -64, expected -200")


def test_the_apple_gpus_are_shown_as_not_run(page, site):
    page.goto(site)
    card = page.locator(".card", has_text="Apple GPUs")
    expect(card).to_contain_text("not run")
    card.get_by_role("link", name="What is known").click()
    expect(page.locator("#view")).to_contain_text("xbackend run -b torch-mps -b mlx-gpu")


def test_a_filtered_or_cut_run_is_not_green(page, tmp_path):
    header, *cases, _ = real_lines("torch")
    write(tmp_path / "whole.jsonl", real_lines("torch"))
    write(tmp_path / "cut.jsonl", [header | {"selection": {}, "chip": "Other"}, *cases[:14]])
    page.goto(publish(tmp_path) + "#view=ops")
    expect(page.locator(".card .badge.pass")).to_have_count(0)
    cut = page.locator(".card", has_text="incomplete")
    expect(cut).to_contain_text(f"cut short after 14 cases of {header['planned']}")
    expect(cut).not_to_contain_text("not run")
    whole, partial = cells(page, cases[0]["op"]).all()
    expect(partial).to_contain_text(re.compile(r"pass 14 \d+ not run"))
    assert background(partial) != background(whole)


def test_a_benchmark_marks_what_was_stopped_or_wrong(page, site):
    page.goto(site + "#view=bench")
    stopped = page.locator("figure", has=page.locator(".unfinished")).first
    assert (
        stopped.locator(".unfinished").bounding_box()["width"]
        > stopped.locator(".length").bounding_box()["width"]
    )
    expect(page.locator(".track .badge.fail").first).to_contain_text("wrong")


def test_the_cross_comparison_takes_no_fault_for_agreement(page, site):
    view = page.locator("#view")
    page.goto(site + "#view=cross&left=mlx-cpu+0.32.5&right=paddle-cpu+3.3.1&q=fully-masked-row")
    expect(view).to_contain_text("the reference supports neither")
    expect(view).not_to_contain_text("supports both")
    page.goto(site + "#view=cross&left=mlx-cpu+0.32.5&right=torch-cpu+2.13.0%2Bcpu&q=adam-squares-underflow")
    expect(view.locator("td [aria-current]")).to_contain_text("1 both wrong")
    page.goto(site + "#view=cross&left=mlx-cpu+0.32.5&right=paddle-cpu+3.3.1&q=bmm+bfloat16")
    expect(view.locator("h2")).to_contain_text(["No output on a side"])
    view.locator(".row").get_by_role("link", name="paddle-cpu").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("unsupported")


@pytest.mark.parametrize(
    ("query", "rows", "columns"),
    [
        ("bfloat16, bmm", ["bmm"], 4),
        ("torch.bmm", ["bmm"], 1),
        ("LayerNorm", ["layer_norm"], 4),
        ("torch.nn.functional.layer_norm()", ["layer_norm"], 1),
        ("Does layer norm work on MLX?", ["layer_norm"], 2),
        ("torch 2.13.0 det", ["det"], 1),
        ("paddle 3.3 atten", ["attention"], 1),
        ("mx.optimizers.AdamW v0.31", ["optimizer_step"], 1),
    ],
)
def test_the_search_forgives(page, site, query, rows, columns):
    page.goto(site)
    page.get_by_role("searchbox").fill(query)
    expect(ops(page)).to_have_text(rows)
    expect(page.get_by_role("columnheader")).to_have_count(1 + columns)


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("bmm jax", "“jax”"),
        ("torch 2.1", "“2.1”"),
        ("apple", "no results from a Mac"),
        ("torch 3.3", "together"),
    ],
)
def test_the_search_says_what_it_lacks(page, site, query, answer):
    page.goto(site)
    page.get_by_role("searchbox").fill(query)
    expect(page.locator("#view")).to_contain_text(answer)


def test_back_undoes_a_search(page, site):
    page.goto(site)
    page.get_by_role("searchbox").press_sequentially("bmm mlx")
    page.go_back()
    assert page.url == site
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_changes_are_between_releases(page, site, tmp_path):
    view = page.locator("#view")
    page.goto(site + "#view=changes")
    expect(view.locator(".steps [aria-current]")).to_have_text("mlx-cpu 0.31.1 → 0.32.5")
    expect(view.locator("h2:text('Fixed') + ul")).to_contain_text("sort")
    page.goto(site + "#view=changes&from=mlx-cpu+0.26.5&to=mlx-cpu+0.32.5")
    expect(view.locator(".empty")).to_have_text("This matrix has no results for mlx-cpu 0.26.5.")
    expect(view.locator(".totals")).to_have_count(0)

    header, first, *rest = real_lines("mlx-cpu_0.32")
    write(tmp_path / "new.jsonl", [header, first | {"adapter_status": "fail"}, *rest])
    write(tmp_path / "paddle.jsonl", real_lines("paddle"))
    page.goto(publish(tmp_path) + "#view=changes")
    expect(view.locator(".empty")).to_contain_text("two releases of one backend")
    write(tmp_path / "old.jsonl", real_lines("mlx-cpu_0.31"))
    publish(tmp_path)
    page.reload()
    view.get_by_role("link", name="Through the adapter: 1 case broke").click()
    expect(view.locator(".row")).to_contain_text([first["id"]])


@pytest.mark.parametrize("width", [360, 1300])
def test_the_header_stays_and_hidden_columns_have_a_cue(page, site, width):
    page.set_viewport_size({"width": width, "height": 400})
    page.goto(site + "#view=ops")
    expect(page.locator(".cue")).to_be_visible(visible=width == 360)
    page.evaluate("scrollBy(0, document.querySelector('#view table').getBoundingClientRect().top + 200)")
    expect(page.get_by_role("columnheader").nth(1)).to_be_in_viewport(ratio=0.9)


def test_three_columns_fit_a_phone(page, site):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(site + "#view=ops&q=0.32+3.3+2.13")
    last = page.get_by_role("columnheader").nth(3).bounding_box()
    assert last["x"] + last["width"] <= 375


def test_the_panels_table_narrows_only_the_panel(page, site):
    page.set_viewport_size({"width": 1000, "height": 400})
    page.goto(site + "#view=ops&backend=paddle-cpu+3.3.1&op=add")
    dialog = page.get_by_role("dialog")
    entry = dialog.locator("tr", has_text="float64").get_by_role("link").first
    entry.focus()
    dialog.evaluate("node => node.scrollBy(0, 60)")
    scrolled = dialog.evaluate("node => node.scrollTop")
    page.keyboard.press("Enter")
    expect(dialog.locator("h3")).to_contain_text("float64 correctness only")
    expect(entry).to_be_focused()
    assert dialog.evaluate("node => node.scrollTop") == scrolled > 0
    expect(page.locator("[name=dtype]")).to_have_value("")
