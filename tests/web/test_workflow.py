"""The workflow from scans through calibration and validation to a report, on a multi-worker server."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from playwright.sync_api import expect

from loamlight.formats.synthetic import build_asd_file
from tests.support.browser import count_pdf_pages, open_page, press_button_or_link, select_files, wait_for_route
from tests.support.calibration_requests import (
    SITE_LAB_VALUES,
    SITE_SPECTRA,
    make_lab_sheet_lines,
    simulate_second_instrument,
)
from tests.support.synthetic_spectra import WAVELENGTHS_NM

SAMPLE_COUNT = 70


class WorkflowUrls(NamedTuple):
    calibrated_batch: str
    validation: str


def build_scan_files(spectra, serial):
    return {f"s{index}.asd": build_asd_file(spectrum, serial=serial) for index, spectrum in enumerate(spectra)}


def upload_scans(page, server_url, files):
    page.goto(server_url)
    select_files(page, files)
    press_button_or_link(page, "Predict")
    return wait_for_route(page, "batch")


def submit_sheet_for_listed_samples(page, submit_label):
    """Upload a lab sheet with the clay content of the samples that the page lists for lab analysis."""
    list_items = page.locator(".sample-list li")
    expect(list_items.first).to_be_visible()
    sample_indices = [int(sample_id.removeprefix("s")) for sample_id in list_items.all_inner_texts()]
    lines = make_lab_sheet_lines(sample_indices, **{"Clay %": SITE_LAB_VALUES["clay"]})
    select_files(page, {f"{submit_label}.csv": "\n".join(lines).encode()})
    page.get_by_role("button", name=submit_label, exact=True).click()


@pytest.fixture(scope="module")
def workflow_urls(browser, multiworker_server_url):
    """Upload scans from instrument 7, calibrate on 25 samples and validate on 30 others, all through the page."""
    with open_page(browser) as page:
        upload_scans(page, multiworker_server_url, build_scan_files(SITE_SPECTRA[:SAMPLE_COUNT], serial=7))
        press_button_or_link(page, "Select calibration samples")
        press_button_or_link(page, "Suggest samples")
        submit_sheet_for_listed_samples(page, "Calibrate")

        press_button_or_link(page, "Apply to the batch")
        expect(page.locator(".results")).to_be_visible()
        batch_url = page.url

        press_button_or_link(page, "Validate")
        press_button_or_link(page, "Select random samples")
        submit_sheet_for_listed_samples(page, "Validate")
        return WorkflowUrls(batch_url, wait_for_route(page, "validation"))


@pytest.fixture(scope="module")
def second_instrument_batch_url(browser, multiworker_server_url, workflow_urls):
    """Rescans from instrument 8, with a white reference at 88%. They are uploaded after the validation is created."""
    files = build_scan_files(simulate_second_instrument(SITE_SPECTRA[:SAMPLE_COUNT]), serial=8)
    files["panel.asd"] = build_asd_file(np.full(len(WAVELENGTHS_NM), 0.88))
    with open_page(browser) as page:
        return upload_scans(page, multiworker_server_url, files)


@pytest.fixture(scope="module")
def validation_page(browser, workflow_urls):
    """The validation view, loaded once for the tests that do not navigate."""
    with open_page(browser) as page:
        page.goto(workflow_urls.validation)
        expect(page.get_by_role("heading", name="Validation:")).to_be_visible()
        yield page


@pytest.fixture
def printed_validation_page(validation_page):
    validation_page.emulate_media(media="print")
    yield validation_page
    validation_page.emulate_media(media="screen")


@pytest.fixture(scope="module")
def report_page(browser, workflow_urls):
    with open_page(browser) as page:
        page.goto(workflow_urls.calibrated_batch)
        press_button_or_link(page, "Report")
        yield page


@pytest.fixture
def quality_control_page(page, multiworker_server_url, workflow_urls):
    """The quality control view. Check soils are removed afterwards, because a batch's means exclude them."""
    page.goto(multiworker_server_url)
    page.get_by_role("link", name="Quality control").click()
    yield page
    check_soils_url = f"{multiworker_server_url}/v1/check-soils"
    for check_soil in page.request.get(check_soils_url).json()["check_soils"]:
        page.request.delete(f"{check_soils_url}/{check_soil['id']}")


def test_validation_grades_clay_as_quantitative(validation_page):
    expect(validation_page.get_by_role("row", name="clay")).to_contain_text("quantitative")


def test_print_button_opens_print_dialog(validation_page):
    validation_page.evaluate("() => { window.print = () => { window.wasPrinted = true; }; }")
    press_button_or_link(validation_page, "Print the validation")
    assert validation_page.evaluate("window.wasPrinted")


def test_printed_validation_shows_validation_set(printed_validation_page):
    expect(printed_validation_page.get_by_text("30 samples independent of the calibration")).to_be_visible()
    expect(printed_validation_page.locator(".validation-plots circle")).to_have_count(30)


def test_printed_validation_hides_buttons(printed_validation_page):
    expect(printed_validation_page.get_by_role("button", name="Print the validation")).to_be_hidden()


def test_printed_validation_fits_one_page(printed_validation_page):
    assert count_pdf_pages(printed_validation_page) == 1


def test_batch_mean_is_corrected_by_validation(page, workflow_urls):
    page.goto(workflow_urls.validation)
    press_button_or_link(page, "Back to the batch")
    press_button_or_link(page, "Calculate means")
    cells = page.get_by_role("row", name="All clay").get_by_role("cell")
    _group, _property, sample_count, validated_count, _mean, interval, _uncorrected_mean = map(cells.nth, range(7))
    expect(sample_count).to_have_text(str(SAMPLE_COUNT))
    expect(validated_count).to_have_text("30")
    expect(interval).to_have_text(re.compile(r"^[\d.]+–[\d.]+"))


def test_predicting_again_applies_validated_grades(page, workflow_urls):
    page.goto(workflow_urls.calibrated_batch)
    press_button_or_link(page, "Predict with the new grades")
    press_button_or_link(page, "Predict as a new batch")
    expect(page.locator(".results thead")).to_contain_text("quantitative")


def test_report_preview_renders_client_name_as_text(report_page):
    report_page.get_by_label("Client").fill("<i>Farm")
    expect(report_page.frame_locator("iframe").get_by_text("<i>Farm")).to_be_visible()


def test_content_security_policy_allows_report_stylesheet(report_page):
    expect(report_page.frame_locator("iframe").locator(".results")).to_have_css("font-size", "12px")


def test_control_chart_plots_repredicted_scan_once(quality_control_page):
    page = quality_control_page
    page.get_by_label("Check soil sample ID").fill("s1")
    press_button_or_link(page, "Register")
    instrument_charts = page.locator("h3:text-is('Instrument 7') ~ .columns").first
    expect(instrument_charts.get_by_role("img", name="Control chart of Clay").locator("circle")).to_have_count(1)


def test_failed_white_reference_check_shows_alert(page, second_instrument_batch_url):
    page.goto(second_instrument_batch_url)
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"An instrument check failed\..*[Ww]hite"))


def test_transfer_lists_new_instrument(page, multiworker_server_url, second_instrument_batch_url):
    batch_id = second_instrument_batch_url.rpartition("/")[2]
    page.goto(f"{multiworker_server_url}/#/calibrations")
    page.locator("tbody a").first.click()
    page.get_by_label("Batch of rescans").select_option(batch_id)
    press_button_or_link(page, "Transfer")
    # The row starts with the instrument, the number of soils and the property.
    expect(page.get_by_role("row", name="8 25 clay")).to_be_visible()
