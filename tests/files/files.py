"""Recorded evidence, and ways to pack it."""

import io
import json
import sys
import tarfile
from pathlib import Path

import formats

TESTS = Path(__file__).parents[1]
sys.path.append(str(TESTS / "evidence"))

from incidents import HANGAR, RECORDED, EvidenceTest, ring_lines  # noqa: E402

__all__ = ["HANGAR", "RECORDED", "EvidenceTest", "ring_lines"]

FIXTURES = TESTS / "gpu/fixtures"


def files_in(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def dumps_of(fixture: str) -> dict[str, dict]:
    packed = files_in(FIXTURES / fixture)
    return {name: json.loads(formats.decompress(data)) for name, data in packed.items()}


def tar_of(members: dict[str, bytes], dialect=tarfile.PAX_FORMAT) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=dialect) as tar:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    return archive.getvalue()
