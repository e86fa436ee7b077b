"""Keeps the keyring in step with the file of sites, for the kinds of site that have one secret. All functions block."""

import contextlib

from hpcferry.config.site_book import SiteBook
from hpcferry.config.vault import Vault
from hpcferry.model.errors import BadInput, Refused
from hpcferry.model.sites.site import Site
from hpcferry.model.text import shown


def save_with_secret(book: SiteBook, vault: Vault, site: Site, replacing: str | None) -> str:
    """Saves the site, and returns what the user should know about its secret.

    A token that was pasted into the URL goes to the keyring. A renamed site keeps its secret.
    """
    without_secret, pasted = site.split_secret()
    if pasted and not vault.has_keyring():
        book.save(site, replacing)
        return f"This computer has no keyring, so the token stays in {shown(str(book.path))}. Do not share that file."
    before = _saved(book, replacing) if replacing else None
    book.save(without_secret, replacing)
    try:
        if pasted:
            vault.keep(without_secret.secret_name, pasted, in_keyring=True)
            return "The token was taken out of the URL, and is in the keyring."
        if before and before.secret_name != site.secret_name and before.renamed(site.name) == site:
            vault.rename(before.secret_name, site.secret_name)
    except Refused as error:
        return str(error)
    return ""


def remove_with_secret(book: SiteBook, vault: Vault, name: str, *, forget: bool) -> str:
    """Removes the site, and returns what became of its secret.

    The secret stays unless the user asks otherwise, because a center's portal shows a secret key only once.
    """
    site = _saved(book, name)
    book.remove(name)
    if not (site and site.secret_name and vault.has_keyring()):
        return ""
    if not forget:
        return f"If the keyring holds its secret, that stays there as “{shown(site.secret_name)}”."
    others = filter(None, (_saved(book, other) for other in book.read()["sites"]))
    if sharing := [other.name for other in others if other.secret_name == site.secret_name]:
        return f"Its secret stays in the keyring, because {sharing[0]} uses it too."
    return "Its secret is removed from the keyring." if vault.forget(site.secret_name) else ""


def _saved(book: SiteBook, name: str) -> Site | None:
    with contextlib.suppress(BadInput):  # a site with wrong settings can still be replaced or removed
        return book.find(name)
    return None
