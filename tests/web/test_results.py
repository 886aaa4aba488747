"""A large batch's results table and report, and the agreement of the page's numbers with the exports."""

import csv
import io

import httpx2
import numpy as np
import pytest
from playwright.sync_api import expect

from loamlight.exports.display_text import PROPERTY_LABELS
from loamlight.exports.number_formatting import round_and_format
from tests.support.api_requests import assert_ok_json, predict_via_api, read_workbook
from tests.support.browser import count_pdf_pages, open_page, press_button_or_link
from tests.support.synthetic_spectra import make_synthetic_site

# More than the 100 rows of one page of the results table.
SAMPLE_COUNT = 130
PROPERTY_COUNT = 15
PHONE_WIDTH_PX = 390
PRINTABLE_WIDTH_PX = 680
# The Values sheet has three columns before its first property.
FIRST_PROPERTY_COLUMN_INDEX = 3

READ_PREDICTION_CELLS_SCRIPT = """cells => cells.map(cell => ({
    sampleId: cell.parentElement.cells[0].textContent.trim().split(/\\s/)[0],
    propertyLabel: cell.closest("table").rows[0].cells[cell.cellIndex].innerText.split("\\n")[0],
    value: cell.querySelector("b").textContent,
    interval: cell.querySelector("small").textContent,
}))"""
READ_FONT_SIZES_SCRIPT = "elements => elements.map(element => parseFloat(getComputedStyle(element).fontSize))"
FORMAT_NUMBERS_SCRIPT = """async values => {
    const { formatNumber } = await import("./static/formatting.js");
    return values.map(formatNumber);
}"""


def read_prediction_cells(page):
    """Return the value and interval text of each cell in the results tables, by sample ID and property label."""
    cells = page.locator(".results tbody td:has(b):has(small)").evaluate_all(READ_PREDICTION_CELLS_SCRIPT)
    return {(cell["sampleId"], cell["propertyLabel"]): (cell["value"], cell["interval"]) for cell in cells}


def get_export_headers(soil_property):
    """Return the export's headers for a property's value, lower bound and upper bound."""
    name, unit = soil_property["name"], soil_property["unit"]
    return [f"{name}{suffix} ({unit})" for suffix in ("", " lower 90%", " upper 90%")]


def build_report_url(batch_api_url, property_names):
    query = "&".join(f"properties={name}" for name in property_names)
    return f"{batch_api_url}/report?{query}"


def open_batch_on_phone(page, batch_url):
    page.set_viewport_size({"width": PHONE_WIDTH_PX, "height": 800})
    page.goto(batch_url)
    expect(page.locator(".results")).to_be_visible()
    return page


def scroll_results_table(page):
    """Scroll the results table right and down, and return its container."""
    container = page.locator(".table-container:has(.results)")
    container.evaluate("container => container.scrollTo(300, 900)")
    return container


@pytest.fixture(scope="module")
def batch_id(multiworker_server_url):
    """A batch with coordinates, in which one sample has a very long ID."""
    site_spectra, _lab_values = make_synthetic_site(SAMPLE_COUNT)
    spectra = [
        {"id": f"s{index}", "values": values, "metadata": {"lat": -33 - index / 1e4, "lon": index / 1e3}}
        for index, values in enumerate(site_spectra)
    ]
    spectra[3]["id"] = "a/long/path/" * 9 + "s3"
    with httpx2.Client(base_url=multiworker_server_url, timeout=60) as client:
        return predict_via_api(client, *spectra)["batch_id"]


@pytest.fixture(scope="module")
def batch_url(multiworker_server_url, batch_id):
    return f"{multiworker_server_url}/#/batch/{batch_id}"


@pytest.fixture(scope="module")
def batch_api_url(multiworker_server_url, batch_id):
    return f"{multiworker_server_url}/v1/batches/{batch_id}"


@pytest.fixture(scope="module")
def properties(batch_api_url):
    return assert_ok_json(httpx2.get(f"{batch_api_url}/view"))["properties"]


@pytest.fixture(scope="module")
def page_predictions(browser, batch_url):
    """The cells of both pages of the results table, with every property shown."""
    with open_page(browser) as page:
        page.goto(batch_url)
        page.get_by_text("more, screening only").click()
        for checkbox in page.locator(".chip-list details input").all():
            checkbox.check()
        first_page_cells = read_prediction_cells(page)
        press_button_or_link(page, "Next")
        return first_page_cells | read_prediction_cells(page)


@pytest.fixture(scope="module")
def csv_rows(batch_api_url):
    return list(csv.DictReader(io.StringIO(httpx2.get(f"{batch_api_url}/export").content.decode("utf-8-sig"))))


@pytest.fixture(scope="module")
def workbook(batch_api_url):
    return read_workbook(httpx2.get(f"{batch_api_url}/export?format=xlsx").content)


@pytest.fixture
def phone_page(page, batch_url):
    return open_batch_on_phone(page, batch_url)


@pytest.fixture(scope="module")
def shared_phone_page(browser, batch_url):
    """The batch view, loaded once for the tests that do not depend on the table's sort order or scroll position."""
    with open_page(browser) as page:
        yield open_batch_on_phone(page, batch_url)


@pytest.fixture(scope="module")
def printed_report_page(browser, batch_api_url):
    with open_page(browser) as page:
        page.set_viewport_size({"width": PRINTABLE_WIDTH_PX, "height": 900})
        page.emulate_media(media="print")
        page.goto(build_report_url(batch_api_url, ["ca", "cec", "k", "mg", "oc", "n"]))
        yield page


def test_table_shows_every_prediction(page_predictions):
    assert len(page_predictions) == SAMPLE_COUNT * PROPERTY_COUNT


def test_report_matches_page(page, batch_api_url, properties, page_predictions):
    page.goto(build_report_url(batch_api_url, [soil_property["name"] for soil_property in properties]))
    assert read_prediction_cells(page) == page_predictions


def test_csv_matches_page(csv_rows, properties, page_predictions):
    csv_predictions = {}
    for row in csv_rows:
        # Entries such as "k < 39" give the text that the page shows in place of the value.
        below_limit_texts = dict(entry.split(" ", 1) for entry in row["below the limit"].split("; ") if entry)
        for soil_property in properties:
            name = soil_property["name"]
            value, lower, upper = (row[header] for header in get_export_headers(soil_property))
            csv_predictions[row["id"], PROPERTY_LABELS[name]] = (below_limit_texts.get(name, value), f"{lower}–{upper}")
    assert csv_predictions == page_predictions


def test_excel_results_sheet_matches_csv(workbook, csv_rows, properties):
    sheet_headers, *sheet_rows = workbook["Results"]
    headers = [header for soil_property in properties for header in get_export_headers(soil_property)]
    sheet_values = [[row[sheet_headers.index(header)] for header in headers] for row in sheet_rows]
    assert sheet_values == [[float(row[header]) for header in headers] for row in csv_rows]


def test_excel_values_sheet_matches_csv(workbook, csv_rows, properties):
    _sheet_headers, *sheet_rows = workbook["Values"]
    headers = [value_header for value_header, _lower, _upper in map(get_export_headers, properties)]
    property_columns = slice(FIRST_PROPERTY_COLUMN_INDEX, FIRST_PROPERTY_COLUMN_INDEX + len(properties))
    sheet_values = [list(row[property_columns]) for row in sheet_rows]
    assert sheet_values == [[float(row[header]) for header in headers] for row in csv_rows]


def test_page_formats_numbers_like_exports(shared_phone_page):
    # Outside 1e-4 to 1e16, Python and JavaScript switch to exponent notation at different magnitudes.
    log_spaced_values = np.geomspace(1e-4, 1e15, 2000).tolist()
    threshold_values = [0.0, 0.0994, 0.0996, 0.1, 9.994, 9.996, 10.0, 99.94, 99.96, 100.0]
    exact_ties = [0.0625, 0.125, 0.375, 10.25, 10.75, 100.5, 101.5]
    inexact_ties = [0.0145, 0.285, 1.005, 2.675, 10.05, 10.15]
    magnitudes = log_spaced_values + threshold_values + exact_ties + inexact_ties
    values = [None, *magnitudes, *(-magnitude for magnitude in magnitudes)]
    assert shared_phone_page.evaluate(FORMAT_NUMBERS_SCRIPT, values) == [round_and_format(value) for value in values]


def test_page_rounds_tiny_numbers_like_exports(shared_phone_page):
    values = np.geomspace(1e-12, 1e-4, 200).tolist()
    page_values = [float(text) for text in shared_phone_page.evaluate(FORMAT_NUMBERS_SCRIPT, values)]
    assert page_values == [float(round_and_format(value)) for value in values]


def test_printed_report_has_minimum_font_size_of_9_points(printed_report_page):
    font_sizes_px = printed_report_page.locator("body *").evaluate_all(READ_FONT_SIZES_SCRIPT)
    assert min(font_sizes_px) == 12


def test_printed_report_fits_paper_width(printed_report_page):
    assert printed_report_page.evaluate("document.documentElement.scrollWidth") == PRINTABLE_WIDTH_PX


@pytest.mark.parametrize("paper_format", ["A4", "Letter"])
def test_per_sample_report_adds_one_page_per_sample(page, batch_api_url, paper_format):
    page.goto(f"{batch_api_url}/report?per_sample=true&samples=s0&samples=s1")
    assert count_pdf_pages(page, format=paper_format) == 3


def test_sample_column_stays_visible_when_table_is_scrolled(shared_phone_page):
    container = scroll_results_table(shared_phone_page)
    first_header = container.locator("thead th").first
    assert first_header.bounding_box()["x"] == container.bounding_box()["x"]


def test_sorting_scrolls_table_to_top(shared_phone_page):
    container = scroll_results_table(shared_phone_page)
    press_button_or_link(shared_phone_page, "Organic carbon")
    assert container.evaluate("container => container.scrollTop") == 0


def test_batch_view_fits_phone_width(shared_phone_page):
    assert shared_phone_page.evaluate("document.body.scrollWidth") == PHONE_WIDTH_PX


def test_map_has_marker_for_each_sample(shared_phone_page):
    expect(shared_phone_page.locator(".map circle")).to_have_count(SAMPLE_COUNT)


def test_back_button_restores_table_state(phone_page):
    press_button_or_link(phone_page, "Organic carbon")
    phone_page.get_by_label("Search samples").fill("S12")
    phone_page.get_by_label("Select s121").check()
    sample_links = phone_page.locator(".results tbody a")
    expected_order = sample_links.all_inner_texts()
    press_button_or_link(phone_page, "s121")
    expect(phone_page.get_by_role("heading", name="Files")).to_be_visible()
    phone_page.go_back()
    expect(sample_links).to_have_text(expected_order)
    expect(phone_page.get_by_label("Select s121")).to_be_checked()


def test_delete_confirmation_names_batch(shared_phone_page):
    dialog_messages = []

    def dismiss_dialog(dialog):
        dialog_messages.append(dialog.message)
        dialog.dismiss()

    shared_phone_page.once("dialog", dismiss_dialog)
    shared_phone_page.get_by_role("button", name="Delete").click()
    assert dialog_messages[0].startswith("Permanently delete JSON (")
