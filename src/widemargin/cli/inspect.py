"""``widemargin inspect``: describe a model file."""

import json
from pathlib import Path
from typing import Annotated

import typer


def command(
    model: Annotated[str, typer.Argument(help="A model file of ours, an OpenCV XML cascade, or a built-in name.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the description as JSON.")] = False,
) -> None:
    """Describe a model or a cascade."""
    from widemargin.io import model_file

    if Path(model).is_file() and model_file.is_model_file(model):
        facts = model_file.load(model).describe()
    else:
        from widemargin.cascade.detector import Detector

        facts = Detector.load(model).describe()
    if as_json:
        print(json.dumps(facts, default=str))
        return
    width = max(map(len, facts))
    for label, value in facts.items():
        print(f"{label:<{width}}  {value}")
