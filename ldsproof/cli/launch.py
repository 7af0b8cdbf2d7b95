"""Write a launch file for `audit` from a kernel's metadata, with comments on what to change."""

from __future__ import annotations

import argparse

from ldsproof.api.launches import launch
from ldsproof.cli import HOLDS, arguments
from ldsproof.cli.output import print_json, print_lines


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kernel", metavar="KERNEL", help="assembly, a code object or an offload bundle")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="YAML, or JSON without comments if it ends in .json (default: print)",
    )
    parser.add_argument("--symbol", metavar="NAME", help="the kernel, if the file has several")
    parser.add_argument("--target", metavar="GFX", help="where the file names none, or several")
    parser.add_argument("--size", metavar="M,N,K", type=arguments.size, help="the size of a GEMM")


def execute(args: argparse.Namespace) -> int:
    draft = launch(args.kernel, args.output, symbol=args.symbol, target=args.target, size=args.size)
    if args.json:
        print_json(draft.document)
    elif args.output is None:
        print_lines(draft.text.splitlines())
    else:
        advice = (
            "it is complete" if draft.is_complete else "check its sizes, strides and grid, which are guesses"
        )
        print_lines([f"wrote {args.output}; {advice}"])
    return HOLDS
