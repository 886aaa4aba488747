"""The fast parser for arrays of numbers gives the same values and errors as Pydantic's own JSON validation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from loamlight.api.parsers.json_arrays import validate_body_json, validate_spectrum_json
from loamlight.api.schemas import PredictRequest, SpectrumInput

SPECTRUM_JSON_CASES = {
    "number formats": '{"values": [1, -0.0, 2.5e-3, 1E2, 18446744073709551615]}',
    "whitespace and numeric id": '{ "values" : [ 0.1 ,\n0.2 ] , "id": 1.50 }',
    "empty array": '{"values": []}',
    "null element": '{"values": [0.1, null]}',
    "boolean element": '{"values": [0.1, true]}',
    "string element": '{"values": [0.1, "0.2"]}',
    "object element": '{"values": [0.1, {}]}',
    "nested arrays": '{"values": [[0.1], [0.2]]}',
    "ragged arrays": '{"values": [0.1, [0.2, 0.3], []]}',
    "float overflow": '{"values": [0.1, 1e999]}',
    "NaN element": '{"values": [0.1, NaN]}',
    "integer over 64 bits": '{"values": [0.1, 123456789012345678901234567890]}',
    "scalar values": '{"values": 0.1}',
    "string values": '{"values": "[0.1]"}',
    "duplicate key": '{"values": [0.1], "values": [0.2, 0.3]}',
    "escaped key and same key in metadata": '{"\\u0076alues": [0.1], "metadata": {"values": [0.2]}}',
    "unknown key": '{"values": [0.1], "valeus": [0.2]}',
    "missing values": '{"id": "no values"}',
    "array instead of object": "[0.1]",
    "null instead of object": "null",
}
EXTRA_FIELD_CASES = {
    "no other fields": "",
    "valid fields": ', "wavelengths": [400, 500], "model": null',
    "unknown field": ', "modle": "x"',
    "duplicate spectra field": ', "spectra": 1',
}


def get_validation_outcome(validate, *arguments):
    """Return the parsed model with its arrays converted to lists, or the location and type of each error."""
    try:
        parsed_model = validate(*arguments)
    except ValidationError as validation_error:
        return [(error["loc"], error["type"]) for error in validation_error.errors()]
    for spectrum in getattr(parsed_model, "spectra", [parsed_model]):
        spectrum.values = list(spectrum.values)
    return parsed_model


@pytest.mark.parametrize("spectrum_json", SPECTRUM_JSON_CASES.values(), ids=SPECTRUM_JSON_CASES)
@pytest.mark.parametrize("extra_fields", EXTRA_FIELD_CASES.values(), ids=EXTRA_FIELD_CASES)
def test_body_validation_matches_pydantic(spectrum_json, extra_fields):
    body = f'{{"spectra": [{{"values": [0.5]}}, {spectrum_json}, {{"values": [0.7]}}]{extra_fields}}}'.encode()
    expected = get_validation_outcome(PredictRequest.model_validate_json, body)
    assert get_validation_outcome(validate_body_json, body, PredictRequest) == expected


@pytest.mark.parametrize("spectrum_json", SPECTRUM_JSON_CASES.values(), ids=SPECTRUM_JSON_CASES)
def test_spectrum_validation_matches_pydantic(spectrum_json):
    content = spectrum_json.encode()
    expected = get_validation_outcome(SpectrumInput.model_validate_json, content)
    assert get_validation_outcome(validate_spectrum_json, content, SpectrumInput) == expected


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_parses_finite_numbers_to_bit_identical_array(numbers):
    body = f'{{"spectra": [{{"values": {numbers}}}]}}'.encode()
    (spectrum,) = validate_body_json(body, PredictRequest).spectra
    assert spectrum.values.tobytes() == np.array(numbers, float).tobytes()
