"""A kernel small enough to read, for the tests that need no outside data."""

import json
from pathlib import Path

from ldsproof.audit import audit, parse_launch

PATH = Path(__file__).with_suffix(".s")
TEXT = PATH.read_text()


def launch_document():
    return json.loads(PATH.with_suffix(".json").read_text())


def line_of(words, text=TEXT):
    return next(number for number, line in enumerate(text.splitlines(), 1) if words in line)


def changed(old, new):
    assert old in TEXT
    return TEXT.replace(old, new, 1)


def audited(text=TEXT, document=None, **options):
    return audit(text, parse_launch(document or launch_document(), "launch.json"), **options)
