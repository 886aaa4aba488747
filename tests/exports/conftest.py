"""A batch whose ids and metadata a spreadsheet could take for formulas or numbers."""

import copy

import pytest

from tests.support.api_requests import predict_via_api
from tests.support.synthetic_spectra import SOIL_SPECTRUM

SAMPLE_IDS = ["=1+1", "007", 'Ñ, "b"\nc', "-5"]


@pytest.fixture(scope="module")
def batch(shared_client):
    """Four predicted samples, then a rejected one that gets the default id "5"."""
    spectra = [{"id": sample_id, "values": SOIL_SPECTRUM, "metadata": {"plot": "@A1"}} for sample_id in SAMPLE_IDS]
    return predict_via_api(shared_client, *spectra, [0.1])


@pytest.fixture
def below_limit_batch(batch):
    modified_batch = copy.deepcopy(batch)
    modified_batch["results"][0]["predictions"]["k"] |= {"value": 12.0, "below_limit": 39.0}
    return modified_batch
