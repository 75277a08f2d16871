"""The commands, one file each. They import their work when they run, so that --help is quick."""
