"""Playwright actions on the web page."""

from contextlib import contextmanager


@contextmanager
def open_page(browser):
    """Yield a page with empty storage. Fail on exit if a script raised an error or requested a non-local URL."""
    page = browser.new_page()
    script_errors = []
    external_urls = []

    def record_external_request(request):
        if "//127.0.0.1:" not in request.url:
            external_urls.append(request.url)

    page.on("pageerror", script_errors.append)
    page.on("request", record_external_request)
    try:
        yield page
    finally:
        page.close()
    assert not script_errors, f"Uncaught JavaScript errors: {script_errors}"
    assert not external_urls, f"Requests to other hosts: {external_urls}"


def select_files(page, files):
    """Set the page's first file input to `files`, a mapping from file name to bytes."""
    payloads = [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in files.items()]
    page.locator("input[type=file]").first.set_input_files(payloads)


def press_button_or_link(page, name):
    """Activate the last button or content link called `name` with the Enter key, which also tests keyboard access."""
    buttons = page.get_by_role("button", name=name)
    links = page.locator("main").get_by_role("link", name=name, exact=True)
    buttons.or_(links).last.press("Enter")


def wait_for_route(page, route_name):
    """Wait until the page navigates to `#/{route_name}/...`, and return that URL."""
    page.wait_for_url(lambda url: f"#/{route_name}/" in url)
    return page.url


def count_pdf_pages(page, **pdf_options):
    """Print the page to PDF and return its page count."""
    return page.pdf(**pdf_options).count(b"/Type /Page\n")
