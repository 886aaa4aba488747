"""Parsing a lab sheet against a list of sample ids, without spectra or a service."""

from collections import defaultdict

from loamlight.lab.column_overrides import parse_column_answers
from loamlight.lab.extraction import extract_lab_results
from loamlight.lab.ids import create_sample_id_resolver
from loamlight.lab.layout import read_lab_table
from loamlight.lab.schema_inference import infer_sheet_mapping


def parse_lab_sheet(data, ids=("007", "A", "B", "C"), columns=None, methods=None):
    """Parse the lab sheet `data`, which is text or bytes, with the overrides `columns` and `methods`.

    Return its mapping, and its values by sample id and property name. Several values of one property are a list.
    """
    table = read_lab_table(data.encode() if isinstance(data, str) else data)
    resolve_sample_id = create_sample_id_resolver(ids)
    column_overrides = parse_column_answers(table, columns or {})
    mapping = infer_sheet_mapping(table, resolve_sample_id, column_overrides, methods or {})

    value_lists_by_sample = defaultdict(lambda: defaultdict(list))
    for results in extract_lab_results(table, mapping, resolve_sample_id).values():
        for result in results:
            value = None if result.value is None else round(result.value, 6)
            value_lists_by_sample[result.sample_id][result.property].append(value)
    values_by_sample = {
        sample_id: {name: values[0] if len(values) == 1 else values for name, values in value_lists.items()}
        for sample_id, value_lists in value_lists_by_sample.items()
    }
    return mapping, values_by_sample


def get_column_questions(mapping):
    """Return the questions of a sheet's `mapping`, by column header."""
    return {column.heading: column.question for column in mapping.columns if column.question}
