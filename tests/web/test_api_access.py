"""The API key dialog and the interactive API documentation."""

from playwright.sync_api import expect

from tests.support.servers import run_server


def test_view_loads_after_api_key_is_entered(page, tmp_path):
    with run_server(f"sqlite:///{tmp_path / 'log.db'}", api_key="s3cret") as process:
        page.goto(f"{process.url}/#/model/default")
        page.get_by_label("API key", exact=True).fill("s3cret")
        page.keyboard.press("Enter")
        expect(page.get_by_role("cell", name="Walkley-Black")).to_be_visible()


def test_swagger_example_request_succeeds_offline(page, server_url):
    page.goto(f"{server_url}/docs")
    page.get_by_text("/v1/predict", exact=True).first.click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")
    expect(page.locator(".live-responses-table")).to_contain_text("Walkley-Black")
