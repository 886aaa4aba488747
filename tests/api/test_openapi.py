"""The OpenAPI document and `/docs`: references resolve, and every example succeeds as "Try it out" sends it."""

import json
import re

import pytest

from tests.support.api_requests import assert_ok_json


def get_parameter_example(parameter):
    if "examples" in parameter:
        return next(iter(parameter["examples"].values()))["value"]
    return parameter["schema"]["examples"][0]


def build_example_body(operation, openapi_document, files_by_field):
    """Return the keyword arguments of `client.request` for the operation's example JSON body or default form."""
    content = operation.get("requestBody", {}).get("content", {})
    if "application/json" in content:
        schema_name = content["application/json"]["schema"]["$ref"].rpartition("/")[2]
        return {"json": openapi_document["components"]["schemas"][schema_name]["examples"][0]}
    fields = content.get("multipart/form-data", {}).get("schema", {}).get("properties", {})
    return {
        "files": {name: files_by_field[name] for name in fields if name in files_by_field},
        "data": {name: field["default"] for name, field in fields.items() if "default" in field},
    }


def build_example_parameters(operation, resource_ids):
    """Return the values of the operation's required or exemplified parameters, by location and then by name."""
    values = {"path": {}, "query": {}, "header": {}}
    for parameter in operation.get("parameters", ()):
        if parameter.get("required") or "examples" in parameter:
            name = parameter["name"]
            values[parameter["in"]][name] = resource_ids.get(name) or get_parameter_example(parameter)
    return values


@pytest.fixture(scope="module")
def openapi_document(shared_client):
    return assert_ok_json(shared_client.get("/openapi.json"))


@pytest.fixture(scope="module")
def example_scans(shared_client):
    return shared_client.get("/v1/examples/synthetic-scans.zip").content


@pytest.fixture(scope="module")
def example_batch(shared_client, example_scans):
    files = {"files": ("a.zip", example_scans)}
    return assert_ok_json(shared_client.post("/v1/batches", files=files, data={"group_by": "name"}))


def test_example_scans_give_40_predicted_samples(example_batch):
    assert sum(bool(result["predictions"]) for result in example_batch["results"]) == 40


def test_predict_example_returns_predictions(shared_client, openapi_document):
    body = openapi_document["components"]["schemas"]["PredictRequest"]["examples"][0]
    assert assert_ok_json(shared_client.post("/v1/predict", json=body))["results"][0]["predictions"]


def test_every_operation_example_succeeds(shared_client, openapi_document, example_scans, example_batch):
    client = shared_client
    # Create the resources whose ids and files a user must supply.
    sheet = client.get("/v1/examples/synthetic-lab.csv").content
    calibration = assert_ok_json(client.post("/v1/calibrations/sheet", files={"sheet": sheet}, data={"name": "a"}))
    resource_ids = {
        "batch_id": example_batch["batch_id"],
        "result_id": example_batch["results"][1]["result_id"],
        "calibration_id": calibration["id"],
        "validation_id": assert_ok_json(client.post("/v1/models/default/validations", files={"sheet": sheet}))["id"],
        "soil_id": assert_ok_json(client.post("/v1/check-soils", json={"sample_id": "x"}))["id"],
    }
    calibration_file = client.get(f"/v1/calibrations/{calibration['id']}/export").content
    files_by_field = {"files": example_scans, "sheet": sheet, "file": calibration_file}

    responses = {}
    for path, operations in openapi_document["paths"].items():
        for method, operation in operations.items():
            # Later operations need the resources, and a transfer needs scans from a second instrument.
            if method == "delete" or "transfers" in path:
                continue
            parameters = build_example_parameters(operation, resource_ids)
            body = build_example_body(operation, openapi_document, files_by_field)
            url = path.format(**parameters["path"])
            responses[method, path] = client.request(method, url, params=parameters["query"], **body)

    assert ("post", "/v1/predict") in responses
    assert {route: response.text[:200] for route, response in responses.items() if not response.is_success} == {}


def test_every_schema_reference_resolves(openapi_document):
    referenced_names = set(re.findall(r'#/components/schemas/([^"]*)', json.dumps(openapi_document)))
    assert referenced_names >= {"PredictRequest", "Batch", "PropertyPrediction"}
    assert referenced_names <= openapi_document["components"]["schemas"].keys()


def test_docs_page_loads_no_external_resources(shared_client):
    response = shared_client.get("/docs")
    assert response.status_code == 200
    assert "https://" not in response.text
