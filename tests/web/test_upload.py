"""The upload view, and the batch, sample and history views of a small upload."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import open_page, press_button_or_link, select_files, wait_for_route
from tests.support.files import ROW_MAJOR_TABLE, format_delimited
from tests.support.synthetic_spectra import SOIL_ASD_FILE

# Two replicate scans of a sample whose ID looks like HTML, and an empty file.
MIXED_FILES = {"<b>x_1.asd": SOIL_ASD_FILE, "<b>x_2.asd": SOIL_ASD_FILE, "zero.asd": b""}


@pytest.fixture
def upload_page(page, server_url):
    page.goto(server_url)
    return page


@pytest.fixture
def pending_upload_request(upload_page):
    """The request of an upload that is intercepted, so that it never reaches the server or gets a response."""
    upload_page.route("**/v1/batches", lambda route: None)
    select_files(upload_page, {"slow.asd": SOIL_ASD_FILE})
    with upload_page.expect_request("**/v1/batches") as request_info:
        press_button_or_link(upload_page, "Predict")
    return request_info.value


@pytest.fixture
def table_upload_page(upload_page):
    """The upload view with a Windows-1251 table selected, and its ID column and encoding overridden."""
    rows = [["id", "plot", *ROW_MAJOR_TABLE[0][1:]], ["1", "Поле", *ROW_MAJOR_TABLE[1][1:]]]
    select_files(upload_page, {"a.csv": format_delimited(rows).encode("cp1251")})
    upload_page.get_by_label("Sample ID column").select_option("plot")
    upload_page.get_by_label("Text encoding").select_option("cp1251")
    return upload_page


@pytest.fixture(scope="module")
def mixed_batch_url(browser, server_url):
    """The URL of the batch from uploading `MIXED_FILES` through the page, grouped by file name."""
    with open_page(browser) as page:
        page.goto(server_url)
        select_files(page, MIXED_FILES)
        page.get_by_label("Replicate scans").select_option("name")
        press_button_or_link(page, "Predict")
        return wait_for_route(page, "batch")


@pytest.fixture
def history_page(page, server_url, mixed_batch_url):
    page.goto(f"{server_url}/#/history")
    return page


@pytest.fixture(scope="module")
def shared_batch_page(browser, mixed_batch_url):
    """The batch view, loaded once for the tests that do not change it."""
    with open_page(browser) as page:
        page.goto(mixed_batch_url)
        yield page


@pytest.fixture(scope="module")
def shared_sample_page(browser, mixed_batch_url):
    """The view of the sample with two replicate scans, loaded once for the tests that do not change it."""
    with open_page(browser) as page:
        page.goto(mixed_batch_url)
        press_button_or_link(page, "<b>x")
        expect(page.get_by_role("heading", name="Files")).to_be_visible()
        yield page


def search_history(page, search_text):
    page.get_by_label("Batch name or sample ID").fill(search_text)
    with page.expect_response(re.compile(r"/v1/batches\?search=")):
        page.keyboard.press("Enter")
    expect(page.get_by_role("progressbar")).to_have_count(0)


def test_preview_shows_error_when_group_size_does_not_divide_scan_count(upload_page):
    select_files(upload_page, MIXED_FILES)
    upload_page.get_by_label("Replicate scans").select_option("every")
    upload_page.get_by_label("Scans per sample").fill("2")
    upload_page.keyboard.press("Tab")
    expect(upload_page.get_by_role("alert")).to_contain_text("groups of 2")


def test_preview_summarizes_group_sizes(upload_page):
    select_files(upload_page, MIXED_FILES)
    upload_page.get_by_label("Replicate scans").select_option("name")
    expect(upload_page.get_by_text("1 with 2 scans")).to_be_visible()


def test_second_file_selection_adds_to_first(upload_page):
    select_files(upload_page, {"one.asd": SOIL_ASD_FILE})
    select_files(upload_page, {"two.asd": SOIL_ASD_FILE})
    press_button_or_link(upload_page, "Predict")
    expect(upload_page.locator(".results tbody a")).to_have_text(["one.asd", "two.asd"])


def test_hidden_invalid_group_size_does_not_block_submission(upload_page):
    select_files(upload_page, {"one.asd": SOIL_ASD_FILE})
    upload_page.get_by_label("Replicate scans").select_option("every")
    upload_page.get_by_label("Scans per sample").fill("0")
    upload_page.get_by_label("Replicate scans").select_option("")
    press_button_or_link(upload_page, "Predict")
    expect(upload_page.locator(".results tbody a")).to_have_text(["one.asd"])


def test_table_options_apply_to_preview(table_upload_page):
    expect(table_upload_page.get_by_role("cell", name="Поле")).to_be_visible()


def test_table_options_apply_to_upload(table_upload_page):
    press_button_or_link(table_upload_page, "Predict")
    expect(table_upload_page.locator(".results tbody a")).to_have_text(["Поле"])


def test_active_upload_blocks_second_upload(page, pending_upload_request):
    expect(page.get_by_text("An upload is in progress")).to_be_visible()
    expect(page.get_by_role("button", name="Predict")).to_be_disabled()


def test_upload_banner_persists_in_other_views(page, pending_upload_request):
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_role("heading", name="Models")).to_be_visible()
    expect(page.locator("#upload-status")).to_contain_text("slow.asd")


def test_completed_upload_is_recovered_after_reload(page, pending_upload_request, server_url):
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("link", name="Models").click()
    # Replay the request outside the page, so that the server stores the batch but the page gets no response.
    headers = {"Idempotency-Key": pending_upload_request.headers["idempotency-key"]}
    file = {"name": "slow.asd", "mimeType": "text/plain", "buffer": SOIL_ASD_FILE}
    expect(page.request.post(f"{server_url}/v1/batches", headers=headers, multipart={"files": file})).to_be_ok()
    page.reload()
    page.get_by_role("link", name="Open the results").click()
    expect(page.locator(".results tbody a")).to_have_text(["slow.asd"])


def test_sample_id_is_rendered_as_text(shared_batch_page):
    expect(shared_batch_page.locator(".results tbody a").first).to_have_text("<b>x")


def test_rejected_row_shows_reason(shared_batch_page):
    expect(shared_batch_page.get_by_role("row", name="zero")).to_contain_text("empty")


def test_second_press_on_header_sorts_descending(page, mixed_batch_url):
    page.goto(mixed_batch_url)
    press_button_or_link(page, "Sample")
    press_button_or_link(page, "Sample")
    expect(page.locator(".results tbody a")).to_contain_text(["zero", "<b>x"])


def test_spectra_chart_omits_rejected_samples(shared_batch_page):
    expect(shared_batch_page.locator("path.spectrum")).to_have_count(1)


def test_excel_button_downloads_workbook(shared_batch_page):
    with shared_batch_page.expect_download() as download:
        press_button_or_link(shared_batch_page, "Download Excel")
    assert download.value.path().read_bytes().startswith(b"PK")


def test_sample_view_plots_each_replicate_scan(shared_sample_page):
    expect(shared_sample_page.locator(".legend li")).to_have_text(["<b>x_1.asd", "<b>x_2.asd"])


def test_sample_view_shows_history(shared_sample_page):
    expect(shared_sample_page.get_by_role("heading", name="History")).to_be_visible()


def test_history_search_is_case_insensitive(history_page):
    search_history(history_page, "B>X")
    expect(history_page.locator("tbody tr")).to_have_text([re.compile("^<b>x_1.asd")])


def test_history_search_without_matches_shows_message(history_page):
    search_history(history_page, "no such sample")
    expect(history_page.get_by_text("No matching batches.")).to_be_visible()
