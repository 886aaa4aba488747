"""Browser and server fixtures for the web page's tests."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import open_page
from tests.support.environment import require_dependency
from tests.support.servers import run_server

expect.set_options(timeout=30_000)

# Makes every host but 127.0.0.1 unreachable. This is faster than intercepting each request with `page.route`.
OFFLINE_ARGUMENTS = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def browser():
    executable = require_dependency(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE_ARGUMENTS)


@pytest.fixture
def page(browser):
    with open_page(browser) as page:
        yield page


@pytest.fixture(scope="module")
def multiworker_server_url(postgres):
    """A server configured like a deployment: two workers and Postgres. Each test module gets an empty database."""
    with run_server(postgres.create_database(), workers=2) as process:
        yield process.url
