"""The entry point of the `torch-npu` command."""

import argparse
import sys
from pathlib import Path

from torch_npu_tools import check, doctor


def _print_env() -> int:
    from torch_npu import _C

    print(Path(_C.emulator_home(), "set_env.sh"))
    return 0


def main() -> None:
    """Run the subcommand on the command line, and exit with its status."""
    parser = argparse.ArgumentParser(prog="torch-npu", description="Tools of torch_npu.")
    commands = parser.add_subparsers(dest="command", required=True)

    command = commands.add_parser("check", help="run a script on an emulated chip, and report")
    check.add_arguments(command)
    command.set_defaults(run=check.run)

    command = commands.add_parser("doctor", help="find what is wrong with this installation")
    command.add_argument("--json", action="store_true", help="print JSON, for a bug report")
    command.set_defaults(run=lambda options: doctor.run(options.json))

    command = commands.add_parser("env", help="print the path of the emulator's set_env.sh")
    command.set_defaults(run=lambda options: _print_env())

    options = parser.parse_args()
    if status := options.run(options):
        sys.exit(status)
