"""The command line: arguments and output only.

Commands import what they need when they run, which keeps `ckgen --help` quick.
"""

import errno
import io
import os
import signal
import sys
from typing import Annotated

import typer

from ckgen.cli import checkup, doctor, export, importing, inspect, instances, profile, soak, tune, verify, workload
from ckgen.errors import Error
from ckgen.files import explain_own_file

app = typer.Typer(
    help="Generate, verify and tune GPU kernels from YAML specs.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(instances.generate)
app.command()(instances.build)
app.command()(verify.verify)
app.command()(soak.soak)
app.command()(checkup.checkup)
app.command("list")(instances.list_instances)
app.command()(inspect.inspect)
app.add_typer(profile.app, name="profile")
app.command("import")(importing.import_tables)
app.command()(workload.workload)
app.command()(tune.tune)
app.command()(export.export)
app.command()(doctor.doctor)
app.command()(doctor.cache)
app.command()(instances.schema)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"ckgen {version('ckgen')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def _interrupt_once(number: int, frame: object) -> None:
    # A terminal that closes sends SIGHUP, and its shell another, which must not cut the cleaning up short.
    signal.signal(number, lambda number, frame: None)
    raise KeyboardInterrupt


def main() -> None:
    # Compilers have sessions of their own, so a scheduler's stop or a hang-up must reach them as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        signal.signal(signal.SIGHUP, _interrupt_once)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="ckgen")
        except FileNotFoundError as error:
            explain_own_file(error)
            raise
        finally:
            print(end="", flush=True)
    except Error as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EPIPE):
            raise
        if error.errno != errno.EPIPE:
            where = error.filename or "standard output"
            print(f"Cannot write to {where}: {error.strerror}. Make room, or write elsewhere.", file=sys.stderr)
        # Or Python would try again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(1)
