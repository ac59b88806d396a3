"""Take the README's picture of the matrix page: python tools/screenshot_matrix.py results/index.html"""

import os
import shutil
from pathlib import Path
from typing import Annotated

import typer
from playwright.sync_api import sync_playwright


def main(
    page: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="An index.html of real results.")],
    out: Path = Path("docs/matrix.png"),
    state: Annotated[str, typer.Option(help="What follows # in the page's URL.")] = "",
    width: int = 1360,
    height: int = 940,
    dark: bool = False,
) -> None:
    chromium = os.environ.get("XBACKEND_CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": width, "height": height},
            device_scale_factor=1.5,
            color_scheme="dark" if dark else "light",
        )
        tab.goto(f"{page.resolve().as_uri()}#{state}")
        tab.screenshot(path=out)


if __name__ == "__main__":
    typer.run(main)
