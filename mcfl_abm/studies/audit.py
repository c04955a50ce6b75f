"""`audit`: try the paper's claims and mechanisms' properties on random games."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from mcfl_abm.analysis.export import to_csv
from mcfl_abm.analysis.statistics import interval
from mcfl_abm.assembly.setting import Setting
from mcfl_abm.mechanisms import MECHANISMS
from mcfl_abm.models.splitting import SplittingModel
from mcfl_abm.plugins import short_name
from mcfl_abm.runner import Progress
from mcfl_abm.scenario.files import load_scenario
from mcfl_abm.store.folder import durable, writing_to
from mcfl_abm.studies.claims.fair_training import FAIR_CLAIMS
from mcfl_abm.studies.claims.properties import PROPERTIES
from mcfl_abm.studies.claims.qi_zhu import CLAIMS
from mcfl_abm.studies.claims.sharing import SHARING_CLAIMS
from mcfl_abm.studies.claims.trials import Premises, Shape, Verdict, judge
from mcfl_abm.types import Row

SHAPES: tuple[Shape, ...] = ("concave", "linear", "convex")
_SPLITS, _GROWTH_SEEDS = (1, 2, 3, 5, 10), 5


@dataclass(frozen=True)
class Audit:
    out: Path
    trials: int
    seed: int
    progress: Progress

    def claims(self) -> pd.DataFrame:
        rows = []
        for done, claim in enumerate(CLAIMS):
            self.progress("The paper's claims", done, len(CLAIMS))
            draw = partial(claim.premises.draw, claim.mechanism, MECHANISMS[claim.mechanism])
            verdict = judge(claim.holds, draw, claim.name, self.trials, self.seed)
            about = {"claim": claim.name, "mechanism": claim.mechanism, "says": claim.says}
            rows.append(about | self._figures(verdict, *about.values()))
        for name, rule, says, draw_case, check in (*FAIR_CLAIMS, *SHARING_CLAIMS):
            rng = np.random.default_rng(self.seed)
            failed = [c for c in (draw_case(rng) for _ in range(self.trials)) if not check(c)]
            smallest = min(map(json.dumps, failed), key=len, default=None)
            verdict_row = {
                "held": self.trials - len(failed),
                "trials": self.trials,
                "counterexample": smallest,
            }
            rows.append({"claim": name, "mechanism": rule, "says": says} | verdict_row)
        return self._saved("claims", rows)

    def properties(self, mechanisms: Sequence[str]) -> pd.DataFrame:
        setting = Setting(load_scenario({}, {"platform.mechanisms": mechanisms}))
        rows = []
        for done, name in enumerate(setting.scenario.platform.mechanisms):
            self.progress("Mechanisms' properties", done, len(mechanisms))
            for shape in SHAPES:
                draw = partial(Premises(shape).draw, name, setting.consortium.rule_named(name))
                for trait, holds in PROPERTIES.items():
                    about = {"mechanism": short_name(name), "value": shape, "property": trait}
                    verdict = judge(holds, draw, trait, self.trials, self.seed)
                    rows.append(about | self._figures(verdict, *about.values()))
        return self._saved("properties", rows)

    def sync_growth(self) -> Row:
        """Theorem 5.4's power of the identity count, beside the one measured on the digits."""
        slopes = []
        for done in range(_GROWTH_SEEDS):
            self.progress("Synchronisations on the digits", done, _GROWTH_SEEDS)
            model = SplittingModel("digits", "marginal", self.seed + done, value="power")
            seen = [owner.situation for owner in model.owners]
            needs = [model.train(tuple(s.even(s.size, k) for s in seen)).n_sync for k in _SPLITS]
            slopes.append(np.polyfit(np.log(_SPLITS), np.log(np.array(needs, dtype=float)), 1)[0])
        low, high = interval(np.array(slopes))
        growth = {"paper": 0.75, "measured": float(np.mean(slopes)), "low": low, "high": high}
        self._saved("sync-growth", [growth])
        return growth

    def _figures(self, verdict: Verdict, *about: str) -> Row:
        path = None
        if verdict.counterexample is not None:
            name = re.sub(r"[^\w.]+", "-", " ".join(about).lower())[:100]
            path = self.out / "counterexamples" / f"{name}.toml"
            heading = f"# This fails here, for the first owner: {', '.join(about)}.\n"
            with writing_to(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with durable(path) as file:
                    file.write(
                        (heading + tomli_w.dumps(verdict.counterexample.scenario())).encode()
                    )
        return {
            "held": verdict.held,
            "trials": verdict.trials,
            "counterexample": path and str(path),
        }

    def _saved(self, name: str, rows: list[Row]) -> pd.DataFrame:
        with writing_to(self.out):
            self.out.mkdir(parents=True, exist_ok=True)
        to_csv(table := pd.DataFrame(rows), self.out / f"{name}.csv")
        return table


def property_grid(properties: pd.DataFrame) -> pd.DataFrame:
    """One row per mechanism and shape of value; "no" where a counterexample was found."""
    verdicts = np.where(properties["held"] == properties["trials"], "yes", "no")
    rows = properties[["mechanism", "value"]].drop_duplicates().reset_index(drop=True)
    return rows.join(pd.DataFrame(verdicts.reshape(len(rows), -1), columns=list(PROPERTIES)))
