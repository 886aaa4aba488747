"""Warnings and errors that are attached to a result."""

from typing_extensions import TypedDict


class Message(TypedDict):
    """A stable machine-readable code, and human-readable text with the cause and the remedy."""

    code: str
    text: str


def create_message(code: str, text: str) -> Message:
    return {"code": code, "text": text}
