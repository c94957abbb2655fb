"""One console process and one Chromium for the session, and a signed-in tab for each test."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from flowbus.messages.keys import CreateKey
from tests.console.browser import FLAGS, PATIENCE_MS, Tabs, address_of


@pytest.fixture(scope="session")
async def console(deployment):
    """NiceGUI allows one console in a process, so this one has a process of its own."""
    await deployment.need()
    process = await deployment.spawn("console")
    yield process
    await process.stop()


@pytest.fixture(scope="session")
async def browser():
    """The Chromium on PATH, or else Playwright's own. `make chromium` installs one."""
    programs = map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))
    program = next(filter(None, programs), None)
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield chromium
        await chromium.close()


@pytest.fixture
async def tabs(browser, console):
    logged = len(console.log.read_text())
    async with Tabs(browser, address_of(console)) as opened:
        yield opened
    assert opened.complaints == []
    assert "Traceback" not in console.log.read_text()[logged:]


@pytest.fixture
async def admin_key(bus):
    return await bus.call(CreateKey(owner="admin@example.com", role="admin"))


@pytest.fixture
async def page(tabs, admin_key):
    """A tab that is signed in as an admin of the test's tenant, and has opened nothing yet."""
    return await tabs.signed_in(admin_key.key)
