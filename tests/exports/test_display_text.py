"""Replacing API names in messages with display labels."""

from loamlight.exports.display_text import format_message_for_display


def test_replaces_bare_property_names_in_withheld_message():
    message = {"code": "withheld", "text": "It says too little about oc, ph_h2o."}
    assert format_message_for_display(message) == "It says too little about organic carbon, pH in water."


def test_replaces_only_backticked_names_in_message_that_quotes_user_input():
    message = {"code": "unreadable", "text": "Row 2 holds 'n'. Mind `ca`."}
    assert format_message_for_display(message) == "Row 2 holds 'n'. Mind exchangeable calcium."
