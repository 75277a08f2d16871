"""The `riverlens` program."""

import logging
import os
import sqlite3
import sys
from typing import Annotated

import typer

from riverlens.cli import (
    adopt,
    ais,
    backup,
    bench,
    calibrate,
    check,
    classify,
    dataset,
    demo,
    detect,
    embed,
    eval_detector,
    eval_fusion,
    eval_reid,
    eval_type,
    export,
    hub,
    init,
    passages,
    record,
    replay,
    report,
    resend,
    restore,
    run,
    search,
    selftest,
    sim,
    train_detector,
    train_reid,
    train_type,
)
from riverlens.core.errors import InferenceError, RiverlensError
from riverlens.store.errors import is_storage_error

app = typer.Typer(
    description="See ships from a riverbank, link them to AIS, recognise their hulls and publish each passage.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    init.init,
    check.check,
    run.run,
    replay.replay,
    record.record,
    calibrate.calibrate,
    sim.sim,
    passages.passages,
    search.search,
    report.report,
    resend.resend,
    backup.backup,
    restore.restore,
    hub.hub,
    ais.ais,
    detect.detect,
    embed.embed,
    classify.classify,
    dataset.dataset,
    adopt.adopt,
    export.export,
    bench.bench,
    selftest.selftest,
):
    app.command()(command)

train = typer.Typer(description="Teach a model from your own data.", no_args_is_help=True, rich_markup_mode=None)
train.command("detector")(train_detector.train_detector)
train.command("reid")(train_reid.train_reid)
train.command("type")(train_type.train_type)
app.add_typer(train, name="train")

evaluate = typer.Typer(
    description="Score a model or a stage on labelled data.", no_args_is_help=True, rich_markup_mode=None
)
evaluate.command("detector")(eval_detector.eval_detector)
evaluate.command("fusion")(eval_fusion.eval_fusion)
evaluate.command("reid")(eval_reid.eval_reid)
evaluate.command("type")(eval_type.eval_type)
app.add_typer(evaluate, name="eval")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"riverlens {version('riverlens')}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    for name in "stdin", "stdout", "stderr":
        if getattr(sys, name) is None:  # it was closed, and the next file to be opened would get its descriptor
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), "r+"))
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(message)s"))
    handler.addFilter(logging.Filter("riverlens"))  # libraries' logs can quote requests and addresses
    logging.getLogger().addHandler(handler)
    logging.getLogger("riverlens").setLevel(logging.INFO)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if "--json" in sys.argv:
        _keep_standard_output()
    try:
        app(prog_name="riverlens")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except RiverlensError as error:
        _fail(str(error))
    except InferenceError as error:
        _fail(str(error), status=1)
    except sqlite3.Error as error:
        if not is_storage_error(error):
            raise
        _fail(f"The store cannot be used: {error}. Check the disk, or restore a backup.")
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}. Check the path." if error.filename else str(error))


def _keep_standard_output() -> None:
    """TensorRT and a Jetson's decoder print on descriptor 1. What they print goes to standard error instead."""
    by_line = sys.stdout.isatty() or getattr(sys.stdout, "write_through", False)
    sys.stdout = os.fdopen(os.dup(1), "w", 1 if by_line else -1, sys.stdout.encoding, sys.stdout.errors)
    os.dup2(2, 1)


def _fail(message: str, status: int = 2) -> None:
    print(f"riverlens: {message}", file=sys.stderr)
    sys.exit(status)
