"""Saves documents as YAML or JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ldsproof.support.files import File, write_file


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, _: object) -> bool:
        return True

    def represent_list(self, items: Any) -> Any:
        is_flat = not any(isinstance(item, Mapping | list | tuple) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat)


_Dumper.add_multi_representer(dict, _Dumper.represent_dict)
_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(tuple, _Dumper.represent_list)


def json_text(document: object) -> str:
    return json.dumps(document, indent=2) + "\n"


def yaml_text(document: object) -> str:
    return str(yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1 << 20))


def write_document(path: File, document: object, as_yaml: str | None = None) -> None:
    """As JSON if the name says so, else as YAML, which the caller may have written out with comments."""
    is_json = Path(path).suffix.lower() == ".json"
    write_file(path, json_text(document) if is_json else as_yaml or yaml_text(document))
