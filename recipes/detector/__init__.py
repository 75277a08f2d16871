"""The training recipe of the bundled detector. docs/detector.md lists the commands."""
