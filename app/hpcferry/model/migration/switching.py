"""How much time VPN switches add to a migration that travels in loads."""

from hpcferry.model.units.durations import DAY

AUTOMATIC_SECONDS = 60  # for the VPN and a new login
BY_HAND_SECONDS = 10 * 60  # the user must also notice the request
HOURS_AT_THE_COMPUTER = 12  # in each day
_MOST_SIMULATED = 2000


def switching_seconds(switches: int, work_seconds: float, *, automatic: bool) -> float:
    """Returns the time that the switches add to the work, which is spread evenly between them.

    A switch by hand that is due at night must wait for the morning. The migration is taken to begin in the morning.
    """
    if automatic or not switches:
        return switches * AUTOMATIC_SECONDS
    simulated = min(switches, _MOST_SIMULATED)
    visit = work_seconds / max(1, switches - 1)
    clock = waited = 0.0
    for _ in range(simulated):
        hour_of_day = clock % DAY
        wait = BY_HAND_SECONDS + (DAY - hour_of_day if hour_of_day > HOURS_AT_THE_COMPUTER * 3600 else 0)
        waited += wait
        clock += wait + visit
    return waited * switches / simulated


def switching_text(*, automatic: bool) -> str:
    """Returns the assumption that the estimate rests on."""
    if automatic:
        return "Each automatic switch is counted as 1 minute."
    return (
        f"Each switch is counted as {BY_HAND_SECONDS // 60} minutes, "
        f"and the estimate assumes that you are at this computer for {HOURS_AT_THE_COMPUTER} hours a day."
    )
