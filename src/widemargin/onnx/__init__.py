"""Export to ONNX. Graphs compute in double precision, so they predict as the model does."""

from importlib.util import find_spec

if find_spec("onnx") is None:
    raise ModuleNotFoundError("Exporting needs ONNX: install widemargin's 'onnx' extra.", name="onnx")

from widemargin.onnx.models import export, to_onnx

__all__ = ["export", "to_onnx"]
