"""The command `adjoint-explorer`.

    adjoint-explorer lab [FOLDER]                       the lessons, in JupyterLab
    adjoint-explorer check                              does the installation work?
    adjoint-explorer export model.py:loss -o loss.html  an explorer as one page
    adjoint-explorer site FOLDER                        the lessons as a static web site

Each command imports what it needs when it runs, so that `check` works when the rest does not.
"""

from __future__ import annotations

import argparse
import importlib.metadata
import sys
from collections.abc import Sequence
from pathlib import Path

from .errors import CommandError
from .lab import copy_lessons, lessons_folder, open_lab, with_values_attached

EXPORT_EXAMPLES = """examples:
  adjoint-explorer export model.py:loss -o loss.html
  adjoint-explorer export model.py:loss --arg 'w=f64[4]' --arg 'x=f64[n, 4]' --arg rate=0.1 --wrt w

FILE.py is run, as an import runs it. A parameter with no --arg takes its type from its annotation,
or else its default value. Types get seeded random values."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="adjoint-explorer",
        description="See how a NumPy function is differentiated and compiled.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {_version()}")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")

    lab = commands.add_parser(
        "lab",
        help="copy the lessons to a folder and open them in JupyterLab",
        description="Copies the lessons that FOLDER lacks, and opens the tour in JupyterLab. It "
        "never overwrites a file. Other options, such as --no-browser or --port 9000, go to "
        "JupyterLab.",
        allow_abbrev=False,
    )
    lab.add_argument(
        "folder", nargs="?", type=Path, metavar="FOLDER",
        help="where your copies live (default: here if they are here, or else adjoint-lessons)",
    )  # fmt: skip
    lab.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")

    about = "test the installation, and say how to mend what fails"
    commands.add_parser("check", help=about, description=f"{about.capitalize()}.")

    export = commands.add_parser(
        "export",
        help="write a function's explorer as one page",
        description="Writes a function's explorer as one page that needs no kernel or network.",
        epilog=EXPORT_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    export.add_argument("target", metavar="FILE.py:FUNCTION")
    export.add_argument(
        "-o", "--output", type=Path, metavar="PAGE", help="default: FUNCTION.html"
    )  # fmt: skip
    export.add_argument(
        "--arg", action="append", default=[], metavar="NAME=TYPE",
        help="a parameter's type, such as x='f32[n, 4]', or its value, such as rate=0.1",
    )  # fmt: skip
    export.add_argument(
        "--wrt", action="append", metavar="NAME",
        help="a parameter to differentiate (default: all that hold floats)",
    )  # fmt: skip
    export.add_argument(
        "--complete", action="store_true",
        help="leave nothing out of a large program's page, however long that takes",
    )  # fmt: skip

    site = commands.add_parser(
        "site",
        help="write the lessons as a static web site",
        description="Runs the tour and the lessons, and writes them to FOLDER with each explorer "
        "as a page. Any web host can serve that folder.",
    )
    site.add_argument("folder", type=Path, metavar="FOLDER", help="new, empty, or an earlier site")
    site.add_argument(
        "notebooks", nargs="*", type=Path, metavar="NOTEBOOK", help="to use in place of the lessons"
    )
    return parser


def _version() -> str:
    try:
        return importlib.metadata.version("adjoint-explorer")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["lab"]:
        words = with_values_attached(words, own=("--copy-only", "--help", "-h"))
    options, others = parser.parse_known_args(words)
    if others and (options.command != "lab" or options.copy_only):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    try:
        return _run(parser, options, others)
    except (CommandError, OSError) as error:
        print(f"adjoint-explorer: {error}", file=sys.stderr)
        return 1


def _run(parser: argparse.ArgumentParser, options: argparse.Namespace, others: list[str]) -> int:
    if options.command == "lab":
        folder = lessons_folder(options.folder)
        print(copy_lessons(folder), flush=True)
        return 0 if options.copy_only else open_lab(folder, others)
    if options.command == "check":
        from .check import check_installation

        return 0 if check_installation() else 1
    if options.command == "export":
        from .export import export_page

        path = export_page(
            options.target, options.output, options.arg, options.wrt, options.complete
        )
        print(f"Wrote {path}")
        return 0
    if options.command == "site":
        from .site import build_site

        print(f"Wrote {build_site(options.folder, options.notebooks)}")
        return 0
    parser.print_help()
    return 0
