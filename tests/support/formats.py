"""Reads dumps, and holds dumps and reports against the published schemas."""

import json
import subprocess
from pathlib import Path

from jsonschema import Draft202012Validator

SCHEMAS = Path(__file__).parents[2] / "schemas"
DUMP_SCHEMA = json.loads((SCHEMAS / "dump.schema.json").read_text())
REPORT_SCHEMA = json.loads((SCHEMAS / "report.schema.json").read_text())
COLUMNS = {"history": "operation_columns", "proxy_history": "proxy_columns"}


def decompress(data: bytes) -> bytes:
    return subprocess.check_output(["zstd", "-dc"], input=data)


def compress(data: bytes) -> bytes:
    return subprocess.check_output(["zstd", "-c"], input=data)


def validate_dump(dump: dict) -> None:
    # A validator takes seconds over a full history, and equal cells need only one look.
    distinct = {}
    for table in COLUMNS.keys() & dump.keys():
        distinct[table] = dict(dump[table])
        for name, column in dump[table].items():
            if isinstance(column, list):
                assert len(column) == dump[table]["length"], f"{table}.{name} has a wrong length"
                distinct[table][name] = list({repr(cell): cell for cell in column}.values())
    Draft202012Validator(DUMP_SCHEMA).validate(dump | distinct)


def validate_report(report: dict) -> None:
    Draft202012Validator(REPORT_SCHEMA).validate(report)


def rows(dump: dict, table: str = "history") -> list[dict]:
    """Turns columns back into records, by the schema's account of them."""
    described = DUMP_SCHEMA["$defs"][COLUMNS[table]]["properties"]
    records = [{} for _ in range(dump[table]["length"])]
    for name in dump[table].keys() - {"length"}:
        differences = described[name]["items"].get("type") == ["integer", "null"]
        total = 0
        for record, cell in zip(records, dump[table][name], strict=True):
            if cell is not None:
                total = record[name] = total + cell if differences else cell
    return records
