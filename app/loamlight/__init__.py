"""Predict soil properties, with 90% prediction intervals, from Vis-NIR spectra.

    import loamlight

    calibration = loamlight.calibrate("scans", "lab.xlsx", group_by="name")
    loamlight.predict("scans", calibration=calibration, group_by="name").to_pandas()

The public API consists of the names in `__all__`, plus `train`, `compare` and `analyze`, which need the `train` extra.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from loamlight.core.errors import LoamlightError

# ONNX Runtime sends telemetry to Microsoft unless this variable is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Calibration",
    "Files",
    "LoamlightError",
    "Results",
    "Validation",
    "calibrate",
    "control_chart",
    "draw",
    "load_calibration",
    "predict",
    "suggest",
    "validate",
]

# These names are imported lazily, so that the command line and the server load only the modules that they use.
_MODULE_BY_EXPORT = {
    "Calibration": "loamlight.sdk.calibrations",
    "calibrate": "loamlight.sdk.calibrations",
    "load_calibration": "loamlight.sdk.calibrations",
    "suggest": "loamlight.sdk.calibrations",
    "predict": "loamlight.sdk.predictions",
    "Validation": "loamlight.sdk.validations",
    "control_chart": "loamlight.sdk.validations",
    "draw": "loamlight.sdk.validations",
    "validate": "loamlight.sdk.validations",
    "Files": "loamlight.sdk.spectra",
    "Results": "loamlight.sdk.results",
    "analyze": "loamlight_training.commands.analyze",
    "compare": "loamlight_training.commands.compare",
    "train": "loamlight_training.commands.train",
}

if TYPE_CHECKING:
    from loamlight.sdk.calibrations import Calibration, calibrate, load_calibration, suggest
    from loamlight.sdk.predictions import predict
    from loamlight.sdk.results import Results
    from loamlight.sdk.spectra import Files
    from loamlight.sdk.validations import Validation, control_chart, draw, validate
    from loamlight_training.commands.analyze import analyze
    from loamlight_training.commands.compare import compare
    from loamlight_training.commands.train import train

    # Only for type checkers: at run time, these names would make `help` and `import *` require torch.
    __all__ += ["analyze", "compare", "train"]
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_EXPORT:
            raise AttributeError(f"module 'loamlight' has no attribute {name!r}")
        try:
            return getattr(import_module(_MODULE_BY_EXPORT[name]), name)
        except ModuleNotFoundError as error:
            if name in __all__:
                raise
            raise LoamlightError(f"`{name}` needs {error.name}: install Loamlight's `train` extra.") from error

    def __dir__() -> list[str]:
        return __all__
