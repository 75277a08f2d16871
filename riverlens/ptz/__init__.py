"""The local camera: where to point it, and how to tell it."""
