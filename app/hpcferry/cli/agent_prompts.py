"""Asks the agent guard's questions on a terminal. Without a terminal, every answer is no."""

import select
import sys
import time
from collections.abc import Callable

from hpcferry.cli.prompts import say
from hpcferry.model.agent import ANSWER_SECONDS
from hpcferry.model.jobs.direct import DirectChoice, RunsOn, Way
from hpcferry.model.questions import AllowLogin, ConfirmDirect, ConfirmDirectWithStore
from hpcferry.model.text import counted
from hpcferry.system.programs import has_terminal

_POLL_SECONDS = 0.1


def choose_way(question: ConfirmDirect, *, allow_login: bool) -> DirectChoice:
    """Returns how a direct transfer logs in. The command's options decide this, so the user is only informed."""
    offer = question.offer
    way = question.request.way or Way.OWN_KEY
    if way in offer.ways:
        say(f"{offer.summary} {offer.caveat}".strip())
        if way is Way.OWN_KEY and Way.SINGLE_PURPOSE_KEY in offer.ways:
            say(f"Safer: --single-purpose-key, which gives {offer.starter} access to one folder only.")
        if way is not Way.SLURM and question.request.logins > offer.most_logins:
            say(f"The setting max_connections allows only {counted(offer.most_logins, 'login')}.")
        elif way is not Way.SLURM and question.request.logins < offer.helpful_logins:
            say(f"The sites are far apart, so large files go faster with --logins {offer.helpful_logins}.")
    return DirectChoice(way, allow_login)


def choose_place(question: ConfirmDirectWithStore) -> RunsOn:
    """Returns where a transfer between a center and a store runs. The command's options decide this too."""
    say(question.offer.summary)
    if question.request.way is Way.SINGLE_PURPOSE_KEY:
        say("--single-purpose-key has no effect here, because no center logs in anywhere.")
    return RunsOn.SLURM if question.request.way is Way.SLURM else RunsOn.LOGIN_NODE


def allow_login(question: AllowLogin, withdrawn: Callable[[], bool]) -> bool:
    if withdrawn() or not has_terminal():
        return False
    say(f"\a{question.text}. {question.doubt}".strip())
    prompt = f"Type “allow” to allow it. Any other answer, or none within {question.seconds:.0f} s, denies it: "
    return _fresh_line(prompt, withdrawn) == "allow"


def wants_cut(site: str) -> bool:
    deadline = time.monotonic() + ANSWER_SECONDS
    prompt = f"Cut the connection to {site}? [y/N] "
    return has_terminal() and _fresh_line(prompt, lambda: time.monotonic() > deadline) in ("y", "yes")


def _fresh_line(prompt: str, too_late: Callable[[], bool]) -> str:
    """Reads an answer, or returns empty text once `too_late` is true. Text typed before the prompt is discarded."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()

        def typed() -> bool:
            time.sleep(_POLL_SECONDS)
            return msvcrt.kbhit()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)

        def typed() -> bool:
            return bool(select.select([sys.stdin], [], [], _POLL_SECONDS)[0])

    say(prompt, end="")
    while not too_late():
        if typed():
            return sys.stdin.readline().strip().lower()
    say("")
    return ""
