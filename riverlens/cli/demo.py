import math
import sys
from datetime import UTC
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import Json, stop_on_signal

_WATCHABLE_SPEED = 3.0


def demo(
    folder: Annotated[Path, typer.Option("--dir", help="Where its site file, store and close-ups go.")] = Path(
        "riverlens-demo"
    ),
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other ships.")] = 1,
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="The page's address, or off.")] = None,
    speed: Annotated[
        float | None, typer.Option(min=0.1, help="Times real time. By default 3 at a terminal, and else flat out.")
    ] = None,
    stay: Annotated[
        bool | None, typer.Option(help="Go on serving the page until Ctrl-C. It is the default at a terminal.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Do the whole job on a simulated river, with no hardware, and serve its page."""
    stop = stop_on_signal()
    from riverlens.cli.printing import event_printer
    from riverlens.sim import demo

    attended = sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty() and not as_json
    speed = speed or (_WATCHABLE_SPEED if attended else math.inf)
    showing = demo.Showing(listen, speed, attended if stay is None else stay, stop)
    demo.demo(folder, seed, event_printer(as_json, UTC), showing)
