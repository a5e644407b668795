"""A seeded sample of the fuzzer. campaign.py runs it at length, and docs/trust.md describes it."""

import random
import sys

import pytest
from fuzz import campaign, draws, effects, paths, planted, scripts
from fuzz.campaign import REFUSED, describe, program_for, shrink, verdict
from fuzz.compare import check, ops_of
from fuzz.generate import generate, programs
from fuzz.mutate import check_mutations
from hypothesis import HealthCheck, Phase, given, settings

import compiler as C
from compiler.errors import UnsupportedError
from compiler.ir.op import OPS

# Hypothesis shrinks the random choices, at a compile for each try. Dropping statements is quicker.
SEEDED = settings(
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def demand(check, program):
    if found := verdict(program, check):
        small = shrink(program, found[0], lambda each: verdict(each, check))
        pytest.fail(f"{found[0]}\n{describe(small, verdict(small, check)[1])}", pytrace=False)


@settings(SEEDED, max_examples=30)
@given(programs)
def test_every_way_of_running_a_program_agrees(program):
    demand(check, program)


@settings(SEEDED, max_examples=15)
@given(programs)
def test_damaged_text_gives_a_module_or_a_clear_error(program):
    demand(check_mutations, program)


def test_derivatives_follow_the_path_that_was_taken():
    assert sum(map(paths.check, range(60))) > 3 * 60


def test_a_wrong_derivative_is_found_and_shrunk():
    with planted.planted("ops.arithmetic:power_by_base", "g * (2 * x)", "g * x"):
        candidates = (generate(random.Random(seed)) for seed in range(400))
        squares = (each for each in candidates if each.differentiate and "** 2" in each.source)
        program, (kind, _) = next((each, found) for each in squares if (found := verdict(each)))
        assert kind == "finite differences disagree"
        small = shrink(program, kind)
    assert len(small.source) < len(program.source)
    assert verdict(small) is None


@pytest.mark.exhaustive
def test_the_programs_reach_every_op():
    seen = set()
    for seed in range(3000):
        program = generate(random.Random(seed))
        function = program.namespace["loss" if program.differentiate else "program"]
        try:
            module = C.capture(function, *program.types())
        except UnsupportedError:  # such as a write through an alias that depends on data
            continue
        if seed < 200 and program.differentiate and program.float_positions():
            module = C.passes.Gradient(program.float_positions())(module)
            seen.update(*(ops_of(stage.after) for stage in C.history(module)))
        seen |= ops_of(module)
        if seen >= set(OPS):
            break
    assert set(OPS) - seen == set()


@pytest.mark.exhaustive
def test_the_planted_faults_are_caught():
    assert {mistake for mistake, _, _ in planted.hunt()} == set(planted.FAULTS)


@pytest.mark.parametrize("kind", scripts.KINDS)
def test_ordinary_python_is_right_or_refused(kind):
    outcomes = [verdict(program_for(seed, kind=kind)[1], scripts.check) for seed in range(4)]
    assert [found for found in outcomes if found and found[0] != REFUSED] == []
    assert outcomes.count(None) >= 2


def test_draws_prints_and_calls_happen_as_in_python():
    assert sum(draws.check(program_for(seed, kind="draws")[1]) for seed in range(6)) >= 4


def test_effects_happen_as_in_python():
    outcomes = [verdict(program_for(seed, kind="effects")[1], effects.check) for seed in range(6)]
    assert [found for found in outcomes if found and found[0] != REFUSED] == []
    assert outcomes.count(None) >= 3


def test_a_campaign_goes_on_from_its_log(tmp_path, monkeypatch, capsys):
    log = tmp_path / "results.tsv"
    log.write_text("0\tarrays\tright\n1\tarrays\tan old fault\n")
    monkeypatch.setattr(sys, "argv", ["", "0", "3", "--log", str(log), "--length", "2"])
    monkeypatch.setattr(campaign, "Sandbox", lambda _: verdict)
    with pytest.raises(SystemExit, match="True"):
        campaign.main()
    assert log.read_text().splitlines()[2:] == ["2\tarrays\tright"]
    assert "an old fault: seeds [1]" in capsys.readouterr().out
