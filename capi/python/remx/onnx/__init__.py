"""ONNX: `export` writes a model in that format, and `importing` reads one."""
