"""The `riverlens` program, with a simulated ship that broadcasts markup and a formula as its name."""

from dataclasses import replace

MARKUP = "=<IMG SRC=X>&AMP"
"""HTML decodes `&AMP` without its semicolon, with which the station would wait for a second static message."""

if __name__ == "__main__":
    from riverlens.cli.main import main
    from riverlens.sim import hulls, river

    def make_hull(seed):
        return replace(hulls.make_hull(seed), name=MARKUP) if seed % 1000 == 2 else hulls.make_hull(seed)

    river.make_hull = make_hull
    main()
