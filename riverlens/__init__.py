"""A riverbank station that sees, names and logs passing ships."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime keeps a device id and reports to Microsoft
