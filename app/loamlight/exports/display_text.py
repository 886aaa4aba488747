"""Replace the API's property and parameter names in messages with the labels that the page and the report use."""

import re
from functools import lru_cache

from loamlight.core.messages import Message
from loamlight.soil.properties import PROPERTIES

PROPERTY_LABELS = {name: soil_property.label for name, soil_property in PROPERTIES.items()}
DISPLAY_TERMS = {name: label[0].lower() + label[1:] for name, label in PROPERTY_LABELS.items()} | {
    "quantity": "value type",
    "encoding": "text encoding",
    "group_by": "“Replicate scans”",
    "groups": "list",
    "extends": "“Extend”",
    "sample_id": "sample id",
    "id_heading": "sample id column",
    "splices_nm": "splice wavelengths",
    "ok": "OK",
}
"""The replacement for each name that messages put in backticks."""

# Messages with these codes list property names without backticks. They quote no user input, so every whole-word
# occurrence of a property name can be replaced.
_PROPERTY_LIST_CODES = ("withheld", "beyond_training", "contradicted")
_PROPERTY_NAME_PATTERN = re.compile(rf"(?<![\w'])({'|'.join(PROPERTY_LABELS)})(?![\w'])")


def get_property_label(name: str) -> str:
    """Return the label of a standard property, or `name` itself for a custom property."""
    return PROPERTY_LABELS.get(name, name)


def format_message_for_display(message: Message) -> str:
    """Return the text of `message` with API names replaced by `DISPLAY_TERMS` and their backticks removed."""
    return _replace_api_names(message["code"], message["text"])


@lru_cache(maxsize=1024)
def _replace_api_names(code: str, text: str) -> str:
    if code in _PROPERTY_LIST_CODES:
        text = _PROPERTY_NAME_PATTERN.sub(lambda match: DISPLAY_TERMS[match[1]], text)
    return re.sub(r"`(\w+)`", lambda match: DISPLAY_TERMS.get(match[1], match[1]), text)
