"""The page in real Chromium. The `page` fixture blocks and reports anything beyond loopback."""

import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import mcfl_abm as mcfl
from mcfl_abm.analysis.formatting import figure

pytest.importorskip("solara", reason='the visualizer is an extra: pip install ".[all]"')
expect.set_options(timeout=60_000)

TILES = {
    "Identities": "identities",
    "Paid": "paid",
    "Synchronisations": "n_sync",
    "Training bill": "sync_cost",
    "Efficiency": "system_efficiency",
}


@contextmanager
def serving(*command, **environment):
    """Run a server whose CDN is a trap: the browser cannot see what the server itself fetches."""
    fetched = []

    class Trap(BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Trap) as cdn:
        threading.Thread(target=cdn.serve_forever, daemon=True).start()
        environment |= {"SOLARA_ASSETS_CDN": f"http://127.0.0.1:{cdn.server_port}/"}
        with subprocess.Popen(
            [sys.executable, "-u", "-m", *map(str, command)],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
        ) as server:
            try:
                yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            finally:
                server.kill()
                cdn.shutdown()
    assert fetched == []


def ui(*arguments):
    return serving("mcfl_abm", "ui", *arguments, "--port", 0, "--no-browser")


@pytest.fixture(scope="module")
def games():
    with ui("isic-sizes") as address:
        yield address


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, label, option):
    page.locator(".v-select", has_text=label).first.click()
    page.get_by_role("option", name=option, exact=True).click()


def enter(page, label, text):
    expect(page.locator(".mcfl-tiles")).to_be_visible()
    page.get_by_role("textbox", name=label).fill(text)
    page.get_by_role("textbox", name=label).press("Enter")


def saved(page, name):
    with page.expect_download() as started:
        press(page, name)
    started.value.save_as(name)
    return name


def expect_tiles(place, arm):
    for label, column in TILES.items():
        expect(place.locator(f'[data-tile="{label}"]')).to_have_text(figure(arm[column]))


def test_the_default_page_makes_the_papers_point(page, digits_run):
    summary = digits_run.summary.set_index("arm")
    with ui() as address:
        page.goto(address)
        expect(page.locator(".mcfl-identity")).to_have_count(6)
        press(page, "Play")
        expect(page.locator(".mcfl-status")).to_contain_text("round 1: at rest")
        expect(page.locator(".mcfl-identity")).to_have_count(60)
        expect_tiles(page, summary.loc["shapley"])
        choose(page, "Mechanism", "marginal")
        expect(page.locator(".mcfl-status")).to_contain_text("marginal, round 2: at rest")
        expect_tiles(page, summary.loc["marginal"])
        assert page.evaluate(
            "[...document.querySelectorAll('.mcfl-side, .mcfl-main')]"
            ".every(b => b.scrollHeight <= b.clientHeight && b.scrollWidth <= b.clientWidth)"
        )
        page.goto("about:blank")


def test_steps_an_owners_reasons_and_downloads_agree_with_the_api(page, games):
    page.goto(games)
    enter(page, "More", "owners.strategy=local; owners.max_identities=4; owners.order=random")
    expect(page.get_by_label("Identity cap")).to_have_value("4")
    press(page, "Step")
    expect(page.locator('[data-tile="Identities"]')).to_have_text("12")
    choose(page, "Mechanism", "equal")
    expect(page.locator(".mcfl-status")).to_contain_text("equal applies from the next round")
    press(page, "Play")
    expect(page.locator(".mcfl-status")).to_contain_text("at rest")

    run = mcfl.run(saved(page, "scenario.toml"))
    assert run.rounds["mechanism"].tolist() == ["shapley", "shapley", "equal", "equal"]
    expect_tiles(page, run.summary.iloc[0])
    for table in ("owners", "summary"):
        assert Path(saved(page, f"{table}.csv")).read_bytes().decode(
            "utf-8-sig"
        ) == mcfl.analysis.to_csv(getattr(run, table))

    choose(page, "Explain owner", "owner 5")
    expect(page.get_by_role("img", name="Utility that owner 5 foresaw")).to_have_count(2)
    expect(page.locator(".mcfl-choice").last).to_contain_text("819: ")
    expect(page.locator(".mcfl-row")).to_contain_text(
        f"Payout: {figure(run.owners['payout'].iloc[-2])}"
    )


def test_reset_keeps_the_settings_and_tabs_do_not_share_a_model(page, games):
    page.goto(games)
    enter(page, "Owners", "100")
    for _ in range(2):
        expect(page.locator('[data-tile="Identities"]')).to_have_text("100")
        press(page, "Step")
        expect(page.locator('[data-tile="Identities"]')).to_have_text("1,000")
        other = page.context.new_page()
        other.goto(games)
        expect(other.locator('[data-tile="Identities"]')).to_have_text("6")
        other.close()
        press(page, "Reset")
    expect(page.locator(".mcfl-status")).to_contain_text("round 0")


def test_a_bad_setting_is_a_message_and_can_be_mended(page, games):
    page.goto(games)
    enter(page, "Identity cap", "<b>many")
    expect(page.get_by_role("alert")).to_contain_text("owners.max_identities is '<b>many'")
    enter(page, "Identity cap", "2")
    expect(page.get_by_role("alert")).to_have_count(0)
    press(page, "Play")
    expect(page.locator('[data-tile="Identities"]')).to_have_text("12")
    enter(page, "More", "owners.strategy=any.py:thing")
    expect(page.get_by_role("alert")).to_contain_text("loads no new code")


def test_a_replay_shows_the_saved_arms_side_by_side(page):
    plan = {"scenario": "small", "grid": {"owners.max_identities": [2, "all"]}}
    summary = mcfl.sweep(plan, "out", jobs=1).summary
    owners = pd.read_parquet("out/owners.parquet")
    owners["owner"] = owners["owner"].replace("owner 1", "<img src=x>")
    owners.to_parquet("out/owners.parquet")  # Had it played again, this name would not show.
    with ui("out") as address:
        page.goto(address)
        choose(page, "owners.max_identities", "all")
        for k in range(4):
            expect_tiles(page.locator(".mcfl-arm").nth(k), summary.iloc[4 + k])
        expect(page.locator(".mcfl-graph").first).to_contain_text("<img src=x>")
        page.get_by_role("slider").press("Home")
        expect(page.locator('[data-tile="Identities"]')).to_have_text(["3"] * 4)
        page.goto("about:blank")


def test_the_manuals_command_serves_the_model_in_a_plain_solaraviz(page, root):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    manual = (root / "docs" / "visualizer.md").read_text(encoding="utf-8")
    settings, command = re.search(r"```console\n(.*) \\\n(.*)", manual).groups()
    offline = dict(setting.split("=") for setting in settings.split())
    words = [root / word if word.endswith(".py") else word for word in command.split()]
    with serving(*words, "--port", port, "--no-open", **offline) as address:
        for _ in range(600):
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            page.wait_for_timeout(100)
        page.goto(address)
        expect(page.locator(".mcfl-identity")).to_have_count(6)
        page.get_by_role("button", name="Step").click()
        expect(page.locator(".mcfl-identity")).to_have_count(60)
        page.goto("about:blank")


def test_a_busy_port_and_a_bad_scenario_get_messages(cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        called = cli("ui", "small", "--port", busy.getsockname()[1])
    assert (called.status, "Choose another with --port" in called.err) == (2, True)
    assert "owners.sizes" in cli("ui", "small", "--port", 0, "--set", "owners.sizes=0").err


def test_aggregation_rules_can_be_compared_live(page):
    summary = mcfl.run("fair-training", {"training.steps": 20}).summary.set_index("arm")
    with ui("fair-training", "--set", "training.steps=20") as address:
        page.goto(address)
        for rule in ("corefed", "egalitarian"):
            choose(page, "Aggregation", rule)
            expect(page.locator('[data-tile="Worst loss"]')).to_have_text(
                figure(summary["worst_loss"][rule])
            )
        page.goto("about:blank")


def test_the_sharing_game_plays_in_the_page(page, games):
    summary = mcfl.run("sharing").summary.set_index("arm")
    page.goto(games)
    expect(page.locator(".mcfl-tiles")).to_be_visible()
    choose(page, "Scenario", "sharing")
    expect(page.locator(".mcfl-status")).to_contain_text("none, round 0")
    choose(page, "Mechanism", "cost-sharing")
    expect(page.locator(".mcfl-status")).to_contain_text("cost-sharing, round 0")
    press(page, "Play")
    expect(page.locator('[data-tile="Data gain"]')).to_have_text(
        figure(summary["data_gain"]["cost-sharing"])
    )


def test_a_single_run_replays_too(page):
    run = mcfl.run("sharing", out="out")
    with ui("out") as address:
        page.goto(address)
        expect(page.locator('[data-tile="Samples"]')).to_have_text(
            [*map(figure, run.summary["samples"])]
        )
        assert (
            pd.read_csv(saved(page, "summary.csv"))["arm"].tolist() == run.summary["arm"].tolist()
        )
        page.goto("about:blank")
