"""Timestamped frames from RTSP streams and files."""
