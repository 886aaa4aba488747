"""Creating and managing calibrations, on the synthetic example data."""

import re

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.browser import open_page, press_button_or_link, select_files, wait_for_route
from tests.support.calibration_requests import create_site_calibration, predict_site_batch
from tests.support.servers import run_server


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """An HTTP client for a server that only this module uses."""
    database_url = f"sqlite:///{tmp_path_factory.mktemp('calibration') / 'log.db'}"
    with run_server(database_url) as process, httpx2.Client(base_url=process.url, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def example_batch_url(browser, client):
    with open_page(browser) as page:
        page.goto(str(client.base_url))
        press_button_or_link(page, "Try synthetic example data")
        return wait_for_route(page, "batch")


@pytest.fixture(scope="module")
def example_sheet(client):
    return client.get("/v1/examples/synthetic-lab.csv").content


@pytest.fixture(scope="module")
def unitless_sheet(example_sheet):
    """The example lab sheet, without the unit in the header of its SOC column."""
    return example_sheet.replace(b"SOC %", b"SOC")


@pytest.fixture(scope="module")
def calibration_url(browser, example_batch_url, unitless_sheet):
    """The URL of the calibration "Spring", created through the page from `unitless_sheet`."""
    with open_page(browser) as page:
        page.goto(example_batch_url)
        press_button_or_link(page, "Select calibration samples")
        select_files(page, {"lab.csv": unitless_sheet})
        page.get_by_label("SOC: unit").select_option("%")
        expect(page.get_by_role("button", name="Calibrate")).to_be_enabled()
        page.get_by_label("Calibration name").fill("Spring")
        page.keyboard.press("Enter")
        return wait_for_route(page, "calibration")


@pytest.fixture(scope="module")
def calibrate_page(browser, example_batch_url):
    """The calibrate view, loaded once. Each test selects its own lab sheet, which resets the column mapping."""
    with open_page(browser) as page:
        page.goto(example_batch_url.replace("#/batch/", "#/calibrate/"))
        yield page


@pytest.fixture
def missing_unit_page(calibrate_page, example_sheet):
    """The calibrate view, with a sheet whose column "OC" has no unit. No test saves a mapping for that header."""
    select_files(calibrate_page, {})
    expect(calibrate_page.locator(".column-mapping")).to_have_count(0)
    select_files(calibrate_page, {"lab.csv": example_sheet.replace(b"SOC %", b"OC")})
    expect(calibrate_page.get_by_label("OC: unit")).to_be_visible()
    return calibrate_page


@pytest.fixture
def calibration_page(page, calibration_url):
    page.goto(calibration_url)
    return page


@pytest.fixture
def disposable_calibration_page(page, client, request):
    """The view of a new calibration that is named after the test, which may modify or delete it."""
    calibration = create_site_calibration(client, name=request.node.name)
    page.goto(f"{client.base_url}/#/calibration/{calibration['id']}")
    return page


def test_example_batch_passes_white_reference_check(page, example_batch_url):
    page.goto(example_batch_url)
    expect(page.get_by_text("The white reference stayed within 2%")).to_be_visible()


def test_suggestions_default_to_25_samples(page, client):
    # A new batch, because suggestions exclude the samples that other tests' calibrations have lab results for.
    batch = predict_site_batch(client, range(60, 100))
    page.goto(f"{client.base_url}/#/calibrate/{batch['batch_id']}")
    press_button_or_link(page, "Suggest samples")
    expect(page.locator(".sample-list li")).to_have_count(25)


def test_sheet_preview_counts_matched_rows(missing_unit_page):
    expect(missing_unit_page.get_by_text("25 of 25 rows match a scan")).to_be_visible()


def test_missing_unit_question_omits_api_answer_syntax(missing_unit_page):
    expect(missing_unit_page.get_by_role("alert")).to_have_text(re.compile(r"^[A-Z][^']* unit\?$"))


def test_missing_unit_disables_submission(missing_unit_page):
    expect(missing_unit_page.get_by_role("button", name="Calibrate")).to_be_disabled()


def test_implausible_unit_requires_confirmation(missing_unit_page):
    missing_unit_page.get_by_label("OC: unit").select_option("mg/kg")
    expect(missing_unit_page.get_by_label("OC: confirmed")).to_be_visible()
    expect(missing_unit_page.get_by_role("alert")).to_contain_text("unit")
    expect(missing_unit_page.get_by_role("alert")).not_to_contain_text("'confirmed'")


def test_correcting_implausible_unit_enables_submission(missing_unit_page):
    missing_unit_page.get_by_label("OC: unit").select_option("mg/kg")
    expect(missing_unit_page.get_by_label("OC: confirmed")).to_be_visible()
    missing_unit_page.get_by_label("OC: unit").select_option("%")
    expect(missing_unit_page.get_by_role("button", name="Calibrate")).to_be_enabled()


def test_ambiguous_id_column_has_no_preselected_role(calibrate_page):
    rows = [f"synthetic_S{number:02},synthetic_S{21 - number:02},{number}" for number in range(1, 21)]
    select_files(calibrate_page, {"lab.csv": "\n".join(["First,Second,Clay %", *rows]).encode()})
    expect(calibrate_page.get_by_label("First: import as")).to_have_value("")


def test_new_calibration_is_not_validated(calibration_page):
    expect(calibration_page.get_by_text("This calibration has not been validated")).to_be_visible()


def test_applying_calibration_opens_calibrated_batch(calibration_page):
    press_button_or_link(calibration_page, "Apply to the batch")
    expect(calibration_page.get_by_role("heading", name="Calibration: Spring")).to_be_visible()
    header_details = calibration_page.get_by_role("columnheader", name="Organic carbon").locator("small")
    expect(header_details).to_have_text(["g/kg", "approximate", "calibrated"])


def test_downloaded_calibration_file_can_be_imported(calibration_page):
    with calibration_page.expect_download() as download:
        press_button_or_link(calibration_page, "Download calibration file")
    calibration_page.get_by_role("link", name="Calibrations").click()
    calibration_page.get_by_label("Calibration file").set_input_files(download.value.path())
    press_button_or_link(calibration_page, "Import")
    expect(calibration_page.get_by_role("heading", name="Spring", exact=True)).to_be_visible()


def test_column_mapping_is_reused_for_next_sheet(calibration_page, unitless_sheet):
    press_button_or_link(calibration_page, "Extend")
    select_files(calibration_page, {"lab.csv": unitless_sheet})
    expect(calibration_page.get_by_label("SOC: unit")).to_have_value("%")


def test_extension_links_to_its_parent(calibration_page, unitless_sheet):
    press_button_or_link(calibration_page, "Extend")
    select_files(calibration_page, {"lab.csv": unitless_sheet})
    calibration_page.get_by_role("button", name="Calibrate").click()
    expect(calibration_page.get_by_text("Extends Spring")).to_be_visible()


def test_new_name_is_rendered_as_text(disposable_calibration_page):
    page = disposable_calibration_page
    page.get_by_label("Name", exact=True).fill("<i>Summer")
    press_button_or_link(page, "Rename")
    expect(page.get_by_role("heading", name="<i>Summer")).to_be_visible()


def test_retired_calibration_shows_notice(disposable_calibration_page):
    page = disposable_calibration_page
    press_button_or_link(page, "Retire")
    expect(page.get_by_text("It cannot be used for new predictions")).to_be_visible()


def test_deleted_calibration_is_removed_from_list(disposable_calibration_page, request):
    page = disposable_calibration_page
    page.on("dialog", lambda dialog: dialog.accept())
    press_button_or_link(page, "Delete")
    expect(page.get_by_role("heading", name="Calibrations")).to_be_visible()
    expect(page.get_by_text(request.node.name)).to_have_count(0)
