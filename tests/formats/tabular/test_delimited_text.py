"""Detecting and overriding the text encoding of a delimited table."""

import loamlight
from loamlight.formats import read_file
from tests.support.api_requests import get_error_detail, get_message_codes, post_files, upload_files
from tests.support.files import ROW_MAJOR_TABLE, TABLE_SPECTRA, format_delimited

HEADER = ROW_MAJOR_TABLE[0]
SPECTRUM = TABLE_SPECTRA[0].tolist()
CYRILLIC_ID = "Поле 1"
CP1251_TABLE = format_delimited([HEADER, [CYRILLIC_ID, *SPECTRUM]]).encode("cp1251")


def test_warns_of_assumed_encoding(shared_client):
    (result,) = upload_files(shared_client, {"a.csv": CP1251_TABLE})["results"]
    assert "encoding_assumed" in get_message_codes(result)


def test_decodes_upload_with_declared_encoding(shared_client):
    (result,) = upload_files(shared_client, {"a.csv": CP1251_TABLE}, encoding="cp1251")["results"]
    assert result["id"] == CYRILLIC_ID
    assert "encoding_assumed" not in get_message_codes(result)


def test_rejects_codec_that_is_not_a_text_encoding(shared_client):
    response = post_files(shared_client, {"a.csv": CP1251_TABLE}, encoding="zip")
    assert "no text encoding" in get_error_detail(response, 422)


def test_sdk_decodes_files_with_declared_encoding(tmp_path):
    (tmp_path / "a.csv").write_bytes(CP1251_TABLE)
    (result,) = loamlight.predict(loamlight.Files(tmp_path, encoding="cp1251"))
    assert result["id"] == CYRILLIC_ID


def test_decodes_windows_1252_with_first_non_ascii_character_after_10_mb():
    # The euro sign distinguishes Windows-1252 from Latin-1.
    non_ascii_id = "Ñandú été €"
    ascii_line = format_delimited([["ascii", *SPECTRUM]])
    ascii_row_count = 10 * 2**20 // len(ascii_line) + 1
    text = format_delimited([HEADER]) + ascii_line * ascii_row_count + format_delimited([[non_ascii_id, *SPECTRUM]])

    scans = read_file("a.csv", text.encode("cp1252"))

    assert scans[-1].error is None
    assert scans[-1].name == non_ascii_id
    assert len(scans) == ascii_row_count + 1
