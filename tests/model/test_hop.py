"""The hop's transition table, as a whole, and its estimate."""

from hpcferry.model.files.segments import BLOCK, Segment, blocks_within, without
from hpcferry.model.jobs.hop import SIDES, TRANSITIONS, HopEvent, HopPlan, Phase, Side


def reachable(start):
    found = [start]
    for phase in found:
        found += [after for (before, _), after in TRANSITIONS.items() if before is phase and after not in found]
    return set(found)


def test_every_phase_can_be_reached_can_be_worked_on_and_leads_to_the_end():
    assert reachable(Phase.NEW) == set(Phase) == set(SIDES)
    assert all(Phase.DONE in reachable(phase) and bool(SIDES[phase]) != (phase is Phase.DONE) for phase in Phase)
    assert {happening for _, happening in TRANSITIONS} == set(HopEvent)


def test_only_a_delivery_or_the_clearing_after_it_ends_a_hop():
    ways_in = {key for key, after in TRANSITIONS.items() if after in (Phase.DONE, Phase.CLEAR)}
    assert {phase for phase, _ in ways_in} == {Phase.DELIVER, Phase.CLEAR}


def test_a_plan_counts_loads_switches_codes_and_both_legs():
    asks = {Side.SOURCE: False, Side.DESTINATION: True}
    rates = {Side.SOURCE: 10.0, Side.DESTINATION: 5.0}
    assert HopPlan.of(450, 3, 100, moving=False, asks=asks, rates=rates) == HopPlan(450, 3, 100, 5, 9, 5, 135, True)
    assert HopPlan.of(450, 3, 100, moving=True, asks=asks, rates={}).switches == 10


def test_ranges_are_cut_exactly():
    whole = [Segment(0, 10), Segment(10, 10)]
    assert without(whole, [Segment(8, 4), Segment(0, 2)]) == [Segment(2, 6), Segment(12, 8)]
    assert blocks_within([Segment(BLOCK - 5, 3 * BLOCK)], BLOCK) == [Segment(BLOCK - 5, 5), Segment(BLOCK, BLOCK - 5)]
