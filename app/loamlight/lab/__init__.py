"""Parse lab sheets and inline lab values, convert their units, and match them to scanned samples.

A sheet passes through `layout` (file to table), `schema_inference` (column roles, properties and units), `extraction`
(cells to lab results) and `matching` (lab results to samples).
"""
