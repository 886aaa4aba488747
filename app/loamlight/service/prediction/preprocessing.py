"""The response of `POST /v1/preprocess`: a model's input channels for each sample."""

from typing import Any

from typing_extensions import TypedDict

from loamlight.core.messages import Message
from loamlight.inference.input_validation import check_input_samples
from loamlight.models.manifest import ModelRef
from loamlight.models.model import Model
from loamlight.spectra.samples import Sample


class PreprocessedSpectrum(TypedDict):
    """One sample's network input. `channels` has shape (channels, wavelengths), or is null if it was rejected."""

    id: str
    messages: list[Message]
    channels: list[list[float]] | None


class PreprocessResponse(TypedDict):
    """The network input of each sample. `channels` and `wavelengths` (nm) label the axes of each result's array."""

    model: ModelRef
    channels: list[str]
    wavelengths: list[float]
    results: list[PreprocessedSpectrum]


def build_preprocess_response(model: Model, samples: list[Sample]) -> dict[str, Any]:
    """Run `samples` through `model` and build a `PreprocessResponse` whose channel values are NumPy arrays."""
    checked_samples, accepted_samples = check_input_samples(model, samples)
    channel_arrays = iter(accepted_samples.outputs.channels if accepted_samples else ())
    return {
        "model": model.reference,
        "channels": model.manifest.channels,
        "wavelengths": model.manifest.channel_wavelengths_nm,
        "results": [
            {
                "id": sample.name,
                "messages": sample.messages,
                "channels": next(channel_arrays) if sample.accepted_scans else None,
            }
            for sample in checked_samples
        ],
    }
