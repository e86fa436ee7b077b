"""Answers the engine's questions by asking on a terminal or through SSH_ASKPASS, if either is available."""

import getpass
import os
import subprocess
import sys
from typing import Any

from hpcferry.model.files.entries import Entry
from hpcferry.model.jobs.comparison import SyncChoice
from hpcferry.model.jobs.conflicts import OnConflict, can_replace
from hpcferry.model.questions import (
    Confirm,
    ConfirmHop,
    EditedMeanwhile,
    GiveSecrets,
    InsteadOfLinks,
    LinksNotPossible,
    LogInWithBrowser,
    Prompt,
    Question,
    RenewCertificate,
    Resolution,
    ResolveConflict,
    ReviewComparison,
    Secrets,
    SecretStorage,
    StreamInstead,
    SubstituteNames,
    SwitchAway,
    TrustHostKey,
    WriteInPlace,
)
from hpcferry.model.text import shown, size_text, time_text
from hpcferry.system.programs import has_terminal


def say(text: str, end: str = "\n") -> None:
    """Prints a message to standard error. Standard output is only for results."""
    print(text, end=end, file=sys.stderr, flush=True)


def answer(question: Question[Any], *, remember: bool) -> object:
    try:
        if isinstance(question, GiveSecrets):
            if remember and question.keeping is SecretStorage.UNTIL_QUIT:
                say("This computer has no keyring, so nothing is remembered after this command.")
            replies = _secrets(question)
            return None if replies is None else Secrets(replies, remember)
        if isinstance(question, LogInWithBrowser) and has_terminal():
            _send_to_browser(question)
            return True
        if isinstance(question, RenewCertificate):
            say(f"{question.reason} Running: {question.command}")
            return True
        if isinstance(question, ConfirmHop):
            return not has_terminal() or _line("Start? [Y/n] ").lower() in ("", "y", "yes")
        if isinstance(question, SwitchAway):
            say(f"Switching networks for {question.site} may interrupt {', '.join(question.running)}.")
            return has_terminal() and _line("Switch now? [y/N] ").lower() in ("y", "yes")
        if isinstance(question, ReviewComparison):
            deleting = question.request.delete_extras
            if deleting and question.comparison.to_delete:
                agreed = _line("Sync, and delete the extra files permanently? [y/N] ").lower() in ("y", "yes")
            else:
                agreed = _line("Sync? [Y/n] ").lower() in ("", "y", "yes")
            return SyncChoice(deleting) if agreed else None
        if isinstance(question, EditedMeanwhile) and has_terminal():
            say(f"{question.place} has {'changed' if question.now else 'vanished'} since you opened it.")
            reply = _line("[o]verwrite, [k]eep both, or do [n]ot save? ").lower()[:1]
            return {"o": OnConflict.OVERWRITE, "k": OnConflict.RENAME}.get(reply)
        if isinstance(question, StreamInstead) and has_terminal():
            say("\n  ".join(["The direct route cannot work here.", *question.reasons]))
            return _line("Stream it through this computer instead? [y/N] ").lower() in ("y", "yes")
        if isinstance(question, WriteInPlace) and has_terminal():
            say(f"{question.reason} {question.meaning}")
            return _line("Write in place? [y/N] ").lower() in ("y", "yes")
        if isinstance(question, SubstituteNames) and has_terminal():
            say(f"“{shown(question.example)}” cannot be stored as it is. {question.problem} {question.meaning}")
            return _line("Use substitute characters? [Y/n] ").lower() in ("", "y", "yes")
        if isinstance(question, LinksNotPossible) and has_terminal():
            return _instead_of_links(question)
        if isinstance(question, Confirm):
            say(question.text)
            return question.only_tells or (has_terminal() and _line("(yes/no) ").lower() in ("y", "yes"))
        if isinstance(question, TrustHostKey) and has_terminal():
            return _host_key(question)
        if isinstance(question, ResolveConflict) and has_terminal():
            return _conflict(question)
    except EOFError:
        say("")
    return None


def _line(prompt: str) -> str:
    say(prompt, end="")
    if not (line := sys.stdin.readline()):
        raise EOFError
    return line.strip()


def _send_to_browser(question: LogInWithBrowser) -> None:
    say(f"To log in to {question.site}, open this page in a web browser on any computer, and grant access:")
    say(f"  {question.url}")
    say(f"{question.meaning} Waiting…")
    # Without a desktop, Python would start a text browser in this terminal.
    if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        import webbrowser  # slow to import

        webbrowser.open(question.url)


def _instead_of_links(question: LinksNotPossible) -> InsteadOfLinks | None:
    say(f"{question.explanation} One of the links is {shown(question.example)}.")
    choices = {"l": InsteadOfLinks.LEAVE_OUT}
    menu = "[l]eave them out, or report them as [f]ailed? "
    if question.can_copy_data:
        choices["c"] = InsteadOfLinks.COPY_DATA
        menu = f"[c]opy the data that they lead to, {menu}"
    return choices.get(_line(menu).lower()[:1])


def _host_key(question: TrustHostKey) -> bool:
    say(f"This is the first connection to {question.site} ({question.address}). Its {question.key_type} key is")
    say(f"  {question.fingerprint}")
    say("Compare it with the fingerprint that the center publishes.")
    while True:
        reply = _line("Trust this host? (yes/no) ")
        if reply.lower() in ("yes", "no", "n", ""):
            return reply.lower() == "yes"
        if reply == question.fingerprint:
            return True


def _secrets(question: GiveSecrets) -> tuple[str, ...] | None:
    if not has_terminal():
        if question.problem:
            return None  # A script would give the same wrong answer again, and get the account locked.
        replies = [_askpass(prompt) for prompt in question.prompts]
        return None if None in replies else tuple(reply or "" for reply in replies)
    for text in (question.problem, question.instructions):
        if text:
            say(text)
    labels = [(f"({question.site}) {prompt.text} ", prompt.echo) for prompt in question.prompts]
    return tuple(_line(label) if echo else getpass.getpass(label) for label, echo in labels)


def _askpass(prompt: Prompt) -> str | None:
    if not (program := os.environ.get("SSH_ASKPASS")):
        return None
    try:
        result = subprocess.run([program, prompt.text], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    except OSError as error:
        say(f"SSH_ASKPASS ({shown(program)}) cannot be run: {error.strerror}.")
        return None
    if result.returncode:
        return None
    lines = result.stdout.decode(errors="replace").splitlines()
    return lines[0] if lines else ""


def _describe(entry: Entry) -> str:
    return f"{entry.kind.value}, {size_text(entry.size)}, modified {time_text(entry.mtime, seconds=True)}"


def _conflict(question: ResolveConflict) -> Resolution:
    say(f"{question.target} already exists.")
    say(f"  there: {_describe(question.existing)}")
    say(f"  new:   {_describe(question.incoming)}")
    choices = {"s": ("[s]kip", OnConflict.SKIP), "k": ("[k]eep both", OnConflict.RENAME)}
    if can_replace(question.incoming, question.existing):
        choices["o"] = ("[o]verwrite", OnConflict.OVERWRITE)
        choices["n"] = ("overwrite if [n]ewer", OnConflict.NEWER)
    menu = ", ".join(label for label, _ in choices.values())
    while True:
        letter = _line(f"{menu} (a capital letter applies to all): ")[:1]
        if letter.lower() in choices:
            _, policy = choices[letter.lower()]
            return Resolution(policy, for_all=letter.isupper())
