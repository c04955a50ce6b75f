"""`mcfl shares`: the payouts for one profile."""

import click

from mcfl_abm.cli import options
from mcfl_abm.cli.json_output import print_json
from mcfl_abm.errors import InputError, shown


@click.command()
@click.option("--sizes", required=True, metavar="3,5,2", help="Each identity's samples.")
@click.option("--value", default="power", metavar="KIND", help="As power:exponent=0.3,scale=2.")
@click.option("--mechanism", default="shapley", metavar="NAME", show_default=True)
@options.as_json
def shares(sizes: str, value: str, mechanism: str, as_json: bool) -> None:
    """Print the payouts for one profile."""
    from mcfl_abm.cli import display
    from mcfl_abm.payouts import payouts_and_value
    from mcfl_abm.rounding import without_noise

    try:
        counts = [int(size) for size in sizes.split(",")]
    except ValueError:
        raise InputError(
            f"--sizes is {shown(sizes)}, but it must be whole numbers, as in 3,5,2."
        ) from None
    payouts, worth = payouts_and_value(counts, value, mechanism)
    if as_json:
        print_json({"shares": payouts, "value": worth, "paid": payouts.sum()})
        return
    scale = abs(payouts).max()
    payouts, paid, worth = (without_noise(own, scale) for own in (payouts, payouts.sum(), worth))
    rows = [(k + 1, f"{counts[k]:,}", f"{payout:.10g}") for k, payout in enumerate(payouts)]
    display.print_table(["Identity", "Samples", "Payout"], rows)
    display.say(f"Paid {paid:.10g} of a value of {worth:.10g}.")
