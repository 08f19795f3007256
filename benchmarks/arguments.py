"""The command line of a benchmark whose runs can be chosen and shortened."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter


def chosen_runs(description, runs, usual):
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    listing = f"Any of {', '.join(runs)}. Default: {', '.join(usual)}."
    parser.add_argument("runs", nargs="*", metavar="RUN", default=usual, help=listing)
    parser.add_argument("--minutes", type=float, help="The budget of each run.")
    parser.add_argument("--test-rows", type=int, default=1000, help="At most. Default: 1,000.")
    arguments = parser.parse_args()
    if unknown := set(arguments.runs) - set(runs):
        parser.error(f"There is no run {min(unknown)}. {listing}")
    return arguments
