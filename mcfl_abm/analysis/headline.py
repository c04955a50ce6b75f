"""A run or a sweep in two sentences: who split, and which arm did best."""

from mcfl_abm.analysis.formatting import figure, listed
from mcfl_abm.analysis.grid import varied
from mcfl_abm.analysis.premises import NO_SPLITTING, may_split
from mcfl_abm.analysis.readable import readable
from mcfl_abm.analysis.statistics import final_owners, run_keys
from mcfl_abm.store.results import Results


def headline(results: Results) -> str:
    results = readable(results)
    summary = results.summary
    if summary["net_welfare"].isna().all():
        return "There is no finished result to compare."
    mean = "mean " if results.is_sweep else ""
    start = "Over the whole grid, the" if varied(results) else "The"
    arms = summary.groupby("arm", sort=False)
    worst = arms["worst_loss"].mean().dropna()
    if len(worst) > 1 and summary["mechanism"].nunique() == 1:
        return (
            f"{start} worst-off owner's {mean}loss is lowest under {worst.idxmin()} "
            f"({figure(worst.min())}) and highest under {worst.idxmax()} ({figure(worst.max())})."
        )
    welfare = arms["net_welfare"].mean().dropna()
    top = welfare.max()
    best = welfare.index[welfare >= top - 1e-9 * abs(top)]
    if len(best) < len(welfare):
        verdict = (
            f"{start} highest {mean}net welfare is {figure(top)}, under {listed(best)}; "
            f"the lowest is {figure(welfare.min())}."
        )
    else:
        where = listed(best) if len(best) == 1 else "every rule"
        verdict = f"{start} {mean}net welfare is {figure(top)} under {where}."
    return f"{_who_splits(results)} {verdict}"


def _who_splits(results: Results) -> str:
    if not may_split(results):
        return NO_SPLITTING
    lasting = final_owners(results).query("identities > 1")["arm"].unique()
    owners = results.owners[~results.owners["arm"].isin(lasting)]
    # A split is put down to the rule in force when it was made, which an arm's name may not be.
    before = owners.groupby([*run_keys(results)[:1], "arm", "owner"])["identities"].shift()
    passing = owners["mechanism"][(owners["identities"] > 1) & (before <= 1)].unique()
    split = "can split" if results.is_sweep else "split"
    if not len(passing):
        return f"Owners {split} under {listed(lasting)}." if len(lasting) else "No owner splits."
    if not len(lasting):
        return f"Owners {split} under {listed(passing)}, but none is split when play ends."
    return f"Owners {split} under {listed(lasting)}, and for a while under {listed(passing)}."
