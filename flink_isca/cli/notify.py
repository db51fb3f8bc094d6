"""`flink-isca notify`"""

import hashlib
import json
import logging
import random
import re
import time
from typing import TYPE_CHECKING

import click

from flink_isca.alerts import ALERT_TYPES, AlertRecord
from flink_isca.cli.options import Config, config_options
from flink_isca.cli.signals import interrupt_on_termination, uninterrupted
from flink_isca.errors import SettingsError
from flink_isca.kafka.topic import Topic, locate

if TYPE_CHECKING:
    from flink_isca.notify.bookmarks import Bookmark
    from flink_isca.notify.webhook import Webhook

log = logging.getLogger(__name__)

_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_ASKED = 0.5, 60.0, 3600.0  # seconds


@click.command()
@click.argument("out")
@click.option(
    "--webhook",
    "url",
    metavar="URL",
    required=True,
    envvar="FLINK_ISCA_WEBHOOK",
    help="Where to post. In $FLINK_ISCA_WEBHOOK, other users of the machine cannot see it.",
)
@click.option(
    "--type",
    "types",
    multiple=True,
    metavar="TYPE",
    help=f"Only this type, of {', '.join(ALERT_TYPES)}. Repeatable.",
)
@click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="NAME",
    help="Only this key's alerts, and those about the whole input. Repeatable.",
)
@click.option("--name", help="Keep the place under this name, even if the URL or filters change.")
@click.option("--bounded", is_flag=True, help="Stop at a topic's present end.")
@config_options()
def notify(
    out: str,
    url: str,
    types: tuple[str, ...],
    keys: tuple[str, ...],
    name: str | None,
    bounded: bool,
    config: Config,
) -> None:
    """Post each alert in OUT to a webhook, such as Slack's, when it is raised and when resolved.

    OUT is kafka://host:port/topic or a folder. A restart goes on from the last alert posted.
    """
    from flink_isca.notify.bookmarks import open_bookmark
    from flink_isca.notify.webhook import Webhook

    interrupt_on_termination()
    webhook, wanted = Webhook(url), _types(types)
    if out.lower().startswith(("http:", "https:")):
        raise SettingsError("OUT is a topic or a folder. The URL goes after --webhook.")
    if name is None:
        name = hashlib.sha256(
            json.dumps([url.strip(), sorted(wanted), sorted(keys)]).encode()
        ).hexdigest()[:16]
    elif not re.fullmatch(r"[A-Za-z0-9._-]{1,64}", name):
        raise SettingsError("--name takes up to 64 letters, digits, dots, dashes and underscores.")
    place, posted = locate(out), 0
    follow = isinstance(place, Topic) and not bounded
    try:
        with open_bookmark(place, config.settings().kafka, name, follow) as bookmark:
            log.info("Posting the alerts of %s.", place)
            for alert in bookmark.pending(follow):
                if (not wanted or alert.type in wanted) and (not keys or alert.key in ("", *keys)):
                    _deliver(alert, webhook, bookmark)
                    posted += 1
    except KeyboardInterrupt:
        if not follow:
            raise
    log.info("%s posted.", f"{posted:,}")


def _types(given: tuple[str, ...]) -> set[str]:
    """A misspelt one would silence the alerts that were meant."""
    types = {name.strip() for names in given for name in names.split(",")}
    if unknown := types.difference(ALERT_TYPES):
        raise SettingsError(f"--type is one of {', '.join(ALERT_TYPES)}, and not {min(unknown)!r}.")
    return types


def _deliver(alert: AlertRecord, webhook: "Webhook", bookmark: "Bookmark") -> None:
    """However long it takes, since a later record may resolve this one."""
    back_off = _FIRST_WAIT
    while True:
        with uninterrupted():  # or a restart would post it again
            if not (refusal := webhook.post(alert)):
                bookmark.save()
                log.info("Posted %r, %s.", alert.id, alert.state)
                return
        wait = max(back_off * random.uniform(1, 1.25), min(refusal.wait, _LONGEST_ASKED))
        log.warning("Cannot post %r: %s. Trying again in %.1f s.", alert.id, refusal.cause, wait)
        time.sleep(wait)
        back_off = min(2 * back_off, _LONGEST_WAIT)
