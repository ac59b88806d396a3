"""index.html in Chromium, on made-up results."""

import shlex

import pytest
from page_helpers import cells, ops, publish
from playwright.sync_api import expect
from result_samples import HOSTILE, case, write_bench, write_hostile, write_results, write_run


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = write_results(tmp_path_factory.mktemp("site"))
    write_bench(folder / "bench-linalg.json")
    return publish(folder)


def test_a_visitor_gets_from_a_question_to_its_evidence(page, site):
    page.goto(site)
    cards = ["one-cpu 0.10", "two-cpu 1.0 incomplete", "one-cpu 0.9", "Apple GPUs"]
    expect(page.locator(".card h2")).to_have_text(cards)
    expect(page.locator(".fault h3")).to_contain_text(["bmm: cause unknown", "exp: cause unknown"])
    page.get_by_role("searchbox").fill("does bfloat16 bmm backward work on one 0.10?")
    cell = page.locator("#view td")
    expect(cell).to_have_text(["✕fail · serious 1 ✓ adapter fixes it"])
    cell.click()
    evidence = ["error 812.5, bound 4", "got 256, expected 2048", "upcast", "two-cpu 1.0 ≠disagree"]
    evidence.append("The bound is the largest error that passes.")
    evidence.append("xbackend repro -b one-cpu bmm/gradient/bfloat16/small")
    for _ in range(2):  # The second time, from the URL alone.
        for text in evidence:
            expect(page.get_by_role("dialog")).to_contain_text(text)
        page.reload()
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_filters_and_the_switch_live_in_the_url(page, site):
    page.goto(site + "#view=ops")
    page.locator("[name=status]").select_option("any fault")
    expect(ops(page)).to_have_text(["bmm", "exp"])
    page.locator("[name=check]").select_option("correctness")
    expect(ops(page)).to_have_text(["exp"])
    page.get_by_role("link", name="Clear filters").click()
    page.locator("[name=dtype]").select_option("bfloat16")
    page.get_by_role("radio", name="Through the adapter").check()
    assert page.url == site + "#view=ops&side=adapter&dtype=bfloat16"
    page.reload()
    expect(ops(page)).to_have_text(["bmm"])
    expect(cells(page, "bmm").nth(1)).to_have_text("✓pass 1 1 repaired")
    page.goto(site + "#dtype=float8&view=nonsense&backend=gone&op=bmm")
    expect(page.locator("#view")).to_contain_text("No case matches")
    expect(page.get_by_role("dialog")).to_contain_text("no such column")


def test_not_run_looks_like_nothing_else(page, site):
    page.goto(site + "#view=ops")
    unsupported, not_run = cells(page, "qr").nth(1), cells(page, "qr").nth(2)
    expect(unsupported).to_contain_text("⊘unsupported")
    expect(not_run).to_have_text("–not run")
    looks = [
        cell.evaluate("c => getComputedStyle(c).background")
        for cell in (unsupported, not_run, cells(page, "exp").last)
    ]
    assert len(set(looks)) == 3


def test_the_keyboard_is_enough(page, site):
    page.goto(site + "#view=ops")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    for key in ["Tab"] * 5 + ["ArrowDown", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#cases-title")).to_have_text("exp on one-cpu 0.10")
    page.keyboard.press("Escape")
    expect(cells(page, "exp").nth(1).get_by_role("link")).to_be_focused()
    assert "op=" not in page.url


def test_the_other_views(page, site):
    page.goto(site)
    view = page.locator("#view")
    page.get_by_role("link", name="Workloads").click()
    expect(ops(page)).to_have_text(["mine"])
    page.get_by_role("link", name="Cross-comparison").click()
    page.get_by_role("link", name="1 disagree").click()
    expect(view).to_contain_text("the reference supports two-cpu 1.0 (1)")
    page.get_by_role("link", name="Changes").click()
    expect(view.locator("h2, .row")).to_contain_text(
        ["Broke", "bmm/gradient/bfloat16", "Fixed", "exp/correctness"]
    )
    view.get_by_role("link", name="fail").click()
    expect(page.get_by_role("dialog")).to_contain_text("got 256, expected 2048")
    page.get_by_role("button", name="Close").click()
    page.get_by_role("link", name="Benchmarks").click()
    expect(view.locator(".time")).to_have_text(
        ["400 ms (host)", "100 ms = 0.25×", "over 60 s", "wrong result"]
    )
    slow, fast = (bar.bounding_box()["width"] for bar in view.locator(".length").all())
    assert slow / fast == pytest.approx(4, rel=0.02)


def test_a_phone_in_the_dark(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(site)
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    for fragment in (
        "",
        "view=ops",
        "view=apple",
        "view=workloads",
        "view=cross",
        "view=changes",
        "view=bench",
        "backend=one-cpu+0.10&op=bmm",
        "cause=unknown-bmm",
    ):
        page.goto(f"{site}#{fragment}")
        page.reload()
        assert page.evaluate("Math.max(document.documentElement.scrollWidth, cases.scrollWidth)") <= 360


def test_long_lists_come_in_pages_and_other_seeds_are_not_compared(page, tmp_path):
    lines = [case(f"add/correctness/int8/{n:03}", "fail" if n == 69 else "pass") for n in range(70)]
    write_run(tmp_path / "a.jsonl", lines, seed=3)
    write_run(tmp_path / "b.jsonl", lines, "two-cpu")
    page.goto(publish(tmp_path) + "#view=cross&backend=one-cpu+1.0&op=add")
    expect(page.locator("#view td")).to_contain_text("not compared")
    expect(page.locator("#cases .command code")).to_have_text(
        "xbackend repro -b one-cpu --seed 3 add/correctness/int8/069 > fault.py && python fault.py"
    )
    page.get_by_role("button", name="Show more (20 left)").click()
    expect(page.locator("#cases li")).to_have_count(70)


def test_a_case_with_two_frameworks_is_offered_as_a_run_and_not_as_a_script(page, tmp_path):
    between = "asarray/correctness/complex64/from-torch-conjugated"
    write_run(tmp_path / "a.jsonl", [case(between, "fail")])
    page.goto(publish(tmp_path))
    expect(page.locator(".fault")).to_contain_text("no script, since it takes a tensor from torch")
    expect(page.locator(".fault .command code")).to_have_text(f"xbackend run -b one-cpu --case {between}")


def test_a_strangers_text_stays_text(page, tmp_path):
    page.goto(publish(write_hostile(tmp_path)))
    for view in ("Faults", "Benchmarks", "Changes", "Cross-comparison", "Workloads", "Ops"):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator("#views [aria-current]")).to_have_text(view)
        expect(page.locator("#view")).to_contain_text(HOSTILE[:50])
        expect(page.locator("img")).to_have_count(0)
    page.locator("#view td").last.click()
    expect(page.locator(".message").first).to_contain_text(HOSTILE[:50])
    assert len(shlex.split(page.locator(".command code").inner_text().partition(" > fault.py")[0])) == 5
