"""The parts of the OpenAPI document that FastAPI cannot infer from route signatures.

These are the description, the tags, the security scheme, and the request bodies that dependencies parse.
"""

from enum import StrEnum
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

API_DESCRIPTION = """\
Loamlight is a FastAPI service that predicts soil properties with 90% prediction intervals from Vis-NIR spectra: 2151
bands over 350–2500 nm, 4200 bands over 400–2499.5 nm, another wavelength grid, or ASD and other instrument files. It
serves ReSE-AP Net, Att-BiGRU-RNN and a `default` ensemble that includes both, from ONNX or TorchScript, on CUDA or the
CPU, with PPA, EPO and fractional-derivative preprocessing. It logs every prediction to Postgres (SQLite by default).

Uncalibrated predictions of `default` are for screening only. Calibrate to your own lab with about 25 samples.

**Authentication.** If the service sets `LOAMLIGHT_API_KEY`, press **Authorize** and enter that key. Other clients send
it as `Authorization: Bearer KEY`. Without a key, the service accepts requests only on a loopback address.

**Try it.** `POST /v1/predict` has a synthetic spectrum as its example: press **Try it out**, then **Execute**. To try
files, upload [these synthetic ASD files](v1/examples/synthetic-scans.zip) to `POST /v1/batches` without unzipping them.
Take path parameters such as `batch_id` from a previous response.
"""


class Tag(StrEnum):
    """The route groups of `/docs`."""

    PREDICTIONS = "Predictions"
    PREDICTION_LOG = "Prediction log"
    EXPORTS = "Exports"
    LAB_RESULTS = "Lab results"
    CALIBRATIONS = "Calibrations"
    VALIDATIONS = "Validations"
    CHECK_SOILS = "Check soils"
    MODELS = "Models"
    EXAMPLES = "Examples"
    HEALTH = "Health"


# In workflow order, which is the order in which `/docs` displays them.
_TAG_DESCRIPTIONS = {
    Tag.PREDICTIONS: "Predict soil properties from JSON, NumPy arrays or instrument files.",
    Tag.PREDICTION_LOG: "Query or delete logged batches, results and spectra.",
    Tag.EXPORTS: "Get results as CSV, Excel, GeoJSON, an HTML report or display-ready JSON.",
    Tag.LAB_RESULTS: "Store and query the lab's reference values for scanned samples.",
    Tag.CALIBRATIONS: "Select samples for the lab, and fit a model to your own lab, soils and instrument.",
    Tag.VALIDATIONS: "Measure prediction error on independent lab results, and estimate batch means.",
    Tag.CHECK_SOILS: "Monitor instrument drift with control charts of a reference soil.",
    Tag.MODELS: "Inspect the loaded models: wavelength range, properties, test metrics and device.",
    Tag.EXAMPLES: "Download synthetic scans and a matching lab sheet. No API key is required.",
    Tag.HEALTH: "Liveness and readiness probes, and Prometheus metrics.",
}
OPENAPI_TAGS = [{"name": tag.value, "description": description} for tag, description in _TAG_DESCRIPTIONS.items()]

FILE_SCHEMA = {"type": "string", "format": "binary"}

_REF_TEMPLATE = "#/components/schemas/{model}"
# The models that `openapi_extra` values reference. Route modules append to this list when they are imported.
_REFERENCED_MODELS: list[type[BaseModel]] = []


def get_operation_id(route: APIRoute) -> str:
    """Return the name of the route's function. Generated clients use it as a method name, so it is public API."""
    return route.name


def build_request_body_schema(body_model: type[BaseModel]) -> dict[str, Any]:
    """Build a route's `openapi_extra` for a JSON body, and register `body_model` as a component schema."""
    _REFERENCED_MODELS.append(body_model)
    schema = {"$ref": _REF_TEMPLATE.format(model=body_model.__name__)}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def build_query_parameter_schemas(query_model: type[BaseModel]) -> list[dict[str, Any]]:
    """Build an OpenAPI query parameter for each field of `query_model`. Every field must have the type `T | None`."""
    fields = query_model.model_json_schema()["properties"]
    return [{"name": name, "in": "query", "schema": field["anyOf"][0]} for name, field in fields.items()]


def build_form_schema(
    form_model: type[BaseModel], file_schemas: dict[str, dict[str, Any]], *nested_models: type[BaseModel]
) -> dict[str, Any]:
    """Build a route's `openapi_extra` for a multipart form.

    The first field of `file_schemas` is required. `nested_models` are the models that the form's JSON-encoded fields
    reference, and are registered as component schemas.
    """
    _REFERENCED_MODELS.extend(nested_models)
    schema = form_model.model_json_schema(ref_template=_REF_TEMPLATE)
    schema.pop("$defs", None)
    for field in schema["properties"].values():
        # Without a plain type and an empty default, Swagger UI prefills an optional input with "string".
        non_null_schema = field.pop("anyOf", [{}])[0]
        field.update(non_null_schema)
        if "default" in field and field["default"] is None:
            field["default"] = ""
    schema["properties"] = file_schemas | schema["properties"]
    schema["required"] = [next(iter(file_schemas)), *schema.get("required", [])]
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


def extend_openapi_schema(app: FastAPI) -> None:
    """Replace `app.openapi` with a function that adds the registered models and optional bearer authentication."""
    generate_base_schema = app.openapi

    def generate_extended_schema() -> dict[str, Any]:
        if app.openapi_schema:
            return app.openapi_schema
        schema = generate_base_schema()
        _, model_schemas = models_json_schema(
            [(model, "validation") for model in _REFERENCED_MODELS], ref_template=_REF_TEMPLATE
        )
        schema["components"]["schemas"] |= model_schemas["$defs"]
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}, {}]
        return schema

    app.openapi = generate_extended_schema  # type: ignore[method-assign]
