"""Publishing a page, and finding things on it."""

from result_samples import invoke


def publish(folder):
    invoke("matrix", folder, "--out", folder)
    return (folder / "index.html").as_uri()


def ops(page):
    return page.locator("#view tbody th")


def cells(page, op):
    return page.locator("#view tbody tr", has=page.get_by_role("rowheader", name=op, exact=True)).locator(
        "td"
    )
