"""Writes a symbol and its parameters as an ONNX model. docs/onnx.md says how it works.

Only `frontend` may be imported without NumPy and `onnx`.
"""
