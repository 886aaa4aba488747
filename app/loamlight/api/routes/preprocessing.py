"""The route that returns a model's preprocessed input."""

from typing import Annotated

from fastapi import APIRouter, Response

from loamlight.api.dependencies import CalibrationRegistryDep, SettingsDep
from loamlight.api.openapi import Tag, build_request_body_schema
from loamlight.api.parsers.streaming import create_json_body_dependency
from loamlight.api.responses import create_json_response
from loamlight.api.schemas import PredictRequest
from loamlight.service.prediction.preprocessing import PreprocessResponse, build_preprocess_response

router = APIRouter(prefix="/v1", tags=[Tag.PREDICTIONS])


@router.post("/preprocess", response_model=PreprocessResponse, openapi_extra=build_request_body_schema(PredictRequest))
def preprocess_spectra(
    body: Annotated[PredictRequest, create_json_body_dependency(PredictRequest)],
    limits: SettingsDep,
    calibrations: CalibrationRegistryDep,
) -> Response:
    """Return the preprocessed channels that the model's network receives. Nothing is logged.

    For an ensemble, these are the channels of its first network.
    """
    model = calibrations.get_predictor(body.model, body.calibration).model
    return create_json_response(build_preprocess_response(model, body.to_samples(limits)))
