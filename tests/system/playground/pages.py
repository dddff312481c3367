"""What a person does on the page, and reads there."""

import base64

import numpy as np
from playwright.sync_api import expect


def field(page, name):
    return page.locator(f"[name={name}]")


def settle(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def reload(page):
    """The page shows itself once it has the service's schema."""
    page.reload()
    expect(page.locator("main")).to_be_visible()
    settle(page)


def enter(page, **texts):
    for name, text in texts.items():
        control = field(page, name)
        if not control.is_visible():
            page.locator("details", has=control).locator("summary").first.click()
        is_choice = control.evaluate("control => control.matches('select')")
        control.select_option(text) if is_choice else control.fill(text)
    settle(page)


def paste(page, text):
    page.locator("#pasting").evaluate("details => details.open = true")
    page.locator("#text").fill(text)
    settle(page)


def shown_input(page):
    return np.array([line.split() for line in field(page, "grid").input_value().splitlines()], np.float32)


def cells(page, runtime="tflite"):
    return page.locator(f"[id='answer-{runtime}'] td")


def rows(page, runtime="tflite"):
    """With every digit."""
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.title))"
    return page.locator(f"[id='answer-{runtime}'] tr").evaluate_all(script)


def problem_by(page, name):
    control = page.locator(name) if name.startswith("#") else field(page, name)
    expect(control).to_have_attribute("aria-invalid", "true")
    return page.locator(f"label:has([aria-invalid]) + #{control.get_attribute('aria-describedby')}")


def copied(page, button):
    page.evaluate("navigator.clipboard.writeText('')")
    page.get_by_role("button", name=button).click()
    while not (text := page.evaluate("navigator.clipboard.readText()")):
        assert not page.get_by_role("alert").count()
    return text


def drop(page, *paths):
    script = """files => { const dataTransfer = new DataTransfer();
        for (const [bytes, name] of files)
            dataTransfer.items.add(new File([Uint8Array.from(atob(bytes), c => c.charCodeAt())], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true })) }"""
    page.evaluate(script, [[base64.b64encode(path.read_bytes()).decode(), path.name] for path in paths])
