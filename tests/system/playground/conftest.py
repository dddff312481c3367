"""The playground in headless Chromium."""

import contextlib
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)
DESKTOP = {"viewport": {"width": 1280, "height": 760}}
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """No test may cause a script error, or a request to anywhere else."""
    faults = []

    def open_page(url, device=DESKTOP):
        context = stack.enter_context(browser.new_context(**device, permissions=["clipboard-read", "clipboard-write"]))
        origin = "/".join(url.split("/")[:3])
        context.route(lambda to: origin not in to, lambda route: (faults.append(route.request.url), route.abort()))
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(url)
        return page

    with contextlib.ExitStack() as stack:
        yield open_page
    assert not faults


def started(page):
    expect(page.locator("#steps")).to_contain_text("tflite, output [0, 0, 0, 0]")
    return page


@pytest.fixture
def page(visit, server):
    return started(visit(server.url))


@pytest.fixture
def phone(visit, server):
    return started(visit(server.url, PHONE))


@pytest.fixture
def photograph(tmp_path):
    """Noise, which is transparent on the left."""
    pixels = np.random.default_rng(0).integers(0, 256, (64, 96, 4), np.uint8)
    pixels[..., 3] = np.where(np.arange(96) < 20, 0, 255)
    Image.fromarray(pixels).save(tmp_path / "noise.png")
    return tmp_path / "noise.png"
