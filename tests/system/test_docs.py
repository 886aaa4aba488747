"""The examples and links in the README, the manual and the docstrings."""

import doctest
import json
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import loamlight
from loamlight.cli.main import main
from tests.support.environment import REPOSITORY_ROOT, require_dependency

PAGES = sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")])


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def run_example(interpreter, code, directory, server_url):
    """Run `code` in `directory` against the test server, assert that it succeeds, and return its output."""
    require_dependency(shutil.which("curl") and shutil.which("bash"), "curl and bash")
    command = [*interpreter, "-c", code.replace("http://127.0.0.1:8000", server_url)]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, f"{code}\n{process.stdout}\n{process.stderr}"
    return process.stdout


def assert_json_subset(expected, actual):
    """Assert that `actual` has every key of `expected`, recursively, with numbers equal to within 0.5%."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_json_subset(value, actual[key])
    elif isinstance(expected, list):
        for expected_item, actual_item in zip(expected, actual, strict=True):
            assert_json_subset(expected_item, actual_item)
    elif isinstance(expected, str):
        assert actual == expected
    else:
        assert actual == pytest.approx(expected, rel=0.005)


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


@pytest.mark.parametrize(
    ("page_name", "output_name"),
    [("examples", "results.xlsx"), ("tutorial", "calibrated.xlsx"), ("python", "site.cal")],
)
def test_manual_examples_run(server_url, tmp_path, page_name, output_name):
    page = REPOSITORY_ROOT / "docs" / f"{page_name}.md"
    for code in extract_code_blocks(page, "sh"):
        run_example(["bash", "-euo", "pipefail"], code, tmp_path, server_url)
    run_example([sys.executable], "".join(extract_code_blocks(page, "python")), tmp_path, server_url)
    # Workbooks and calibration files are both zip archives.
    assert (tmp_path / output_name).read_bytes().startswith(b"PK")


def test_readme_request_returns_the_documented_response(server_url, tmp_path):
    readme = REPOSITORY_ROOT / "README.md"
    (code,) = (code for code in extract_code_blocks(readme, "sh") if "curl" in code)
    output = run_example(["bash", "-euo", "pipefail"], code, tmp_path, server_url)
    (expected,) = extract_code_blocks(readme, "json")
    assert_json_subset(json.loads(expected), json.loads(output.splitlines()[-1]))


@pytest.mark.parametrize("module_name", ["predictions", "results", "calibrations", "validations", "spectra"])
def test_docstring_examples_run(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["examples"])
    module = import_module(f"loamlight.sdk.{module_name}")
    outcome = doctest.testmod(module, globs={"loamlight": loamlight}, optionflags=doctest.ELLIPSIS)
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    links = re.findall(r"]\((?!http)([^)]+)", page.read_text("utf-8"))
    assert [link for link in links if not is_valid_link(page, link)] == []
