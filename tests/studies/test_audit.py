from pathlib import Path

import mcfl_abm as mcfl
from mcfl_abm.runner import silent
from mcfl_abm.studies import audit


def test_the_audit_finds_which_claims_fail_with_scenarios_that_show_it():
    claims = audit.Audit(Path("out"), 60, 0, silent).claims()
    failed = claims[claims["held"] < claims["trials"]].set_index("claim")
    assert {"Theorem 4.5(i)", "Corollary 4.4.1", "Corollary 5.4.1", "Axiom 4"}.isdisjoint(
        failed.index
    )
    net = failed.loc["Proposition 7.1(iii)"]
    assert 0 < net["held"] < net["trials"]
    assert (
        mcfl.run(net["counterexample"]).owners.query("round == round.max()")["identities"].max()
        <= 1
    )


def test_a_broken_mechanism_is_flagged(cli):
    Path("mine.py").write_text(
        "def skim(sizes, v):\n    paid = v[sizes.sum()] * sizes / sizes.sum()\n"
        "    paid[0] *= 0.9\n    return paid"
    )
    rules = ("--mechanism", "mine.py:skim", "--mechanism", "proportional")
    rows = cli("audit", *rules, "--trials", 20, "--json").json["properties"]
    failed = {(row["mechanism"], row["property"]): row for row in rows if row["counterexample"]}
    assert set(failed) == {("skim", p) for p in ("budget balance", "split-proof", "symmetry")}
    start = mcfl.run(failed["skim", "budget balance"]["counterexample"]).rounds.iloc[0]
    assert start["paid"] < start["value"]


def test_the_manual_shows_the_table_that_the_audit_gives(root):
    grid = audit.property_grid(
        audit.Audit(Path("out"), 100, 0, silent).properties(list(audit.MECHANISMS))
    )
    manual = (root / "docs" / "audit.md").read_text(encoding="utf-8")
    for row in grid.to_numpy():
        assert f"| {' | '.join(row)} |" in manual


def test_the_command_measures_how_synchronisations_grow(cli, monkeypatch):
    monkeypatch.setattr(audit, "_GROWTH_SEEDS", 2)
    called = cli("audit", "--trials", 2, "--out", "out")
    assert "evidence, not proof" in called.out
    assert float(Path("out/sync-growth.csv").read_text("utf-8").split()[1].split(",")[1]) > 0
