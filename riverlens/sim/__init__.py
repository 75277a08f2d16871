"""A simulated river with its cameras and AIS, and a scorer that knows the truth."""
