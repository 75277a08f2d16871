"""What a model's file says of itself."""

from typing import Literal

Kind = Literal["detector", "embedder", "classifier"]
Precision = Literal["auto", "fp32", "fp16", "int8"]

ID_PATTERN = "[0-9a-f]{16}"
"""A model's id goes into file names."""

KIND_KEY = "riverlens.kind"
PRECISION_KEY = "riverlens.precision"
"""A file with none is `auto`: the station chooses."""
RANGES_KEY = "riverlens.int8_ranges"
"""Present only if the model was checked in INT8."""
SOURCE_KEY = "riverlens.source"
"""The id of the model that this is a checked copy of, in another precision."""
