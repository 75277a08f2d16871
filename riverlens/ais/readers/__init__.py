"""Readers of AIS log formats. To add a format, implement `interface.LogReader` and list it in `dispatch`."""
