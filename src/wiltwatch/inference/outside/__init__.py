"""Detectors that other tools trained, as ONNX or OpenVINO files."""
