"""`torch_npu_run`: torchrun, which also takes the vendor's name for a static rendezvous."""

from argparse import Namespace

from torch.distributed import run as torchrun


def parse_args(args: list[str] | None) -> Namespace:
    """Parse torchrun's arguments, and map the rendezvous backend "parallel" to "static".

    Args:
        args: The command-line arguments. None stands for `sys.argv[1:]`.
    """
    parser = torchrun.get_args_parser()
    parser.add_argument(
        "--enable-tiered-parallel-tcpstore",
        "--enable_tiered_parallel_tcpstore",
        type=str.lower,
        choices=["false"],
        help="There is no tiered store: all ranks use torch's TCPStore.",
    )
    parsed: Namespace = parser.parse_args(args)
    if parsed.rdzv_backend == "parallel":
        parsed.rdzv_backend = "static"
    return parsed


def main(args: list[str] | None = None) -> None:
    """Launch a job as torchrun does.

    Args:
        args: The command-line arguments. None stands for `sys.argv[1:]`.
    """
    torchrun.run(parse_args(args))


if __name__ == "__main__":
    main()
