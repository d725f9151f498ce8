"""Serve model folders over HTTP, with LibreTranslate's API. The sentences of concurrent requests share a batch.

A multilingual model serves all its directions, unless -s or -t limits them.
The server describes its API at /docs. SIGTERM stops it once the accepted requests are answered: with 503,
if they take longer than --stop-timeout.
"""

import argparse
import logging
import os
from ipaddress import ip_address

from aan_plugin.cli import options, translation_flags
from aan_plugin.errors import InputError
from aan_plugin.files import StrPath
from aan_plugin.formats.folder import ModelFolder
from aan_plugin.inference.hub import folder_of
from aan_plugin.inference.model import Model
from aan_plugin.inference.serving.directions import ServedDirections
from aan_plugin.inference.serving.limits import Limits, usual_sentences
from aan_plugin.inference.serving.served import Served

logger = logging.getLogger(__name__)

KEY_VARIABLE = "AAN_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    count = options.positive
    parser.add_argument("models", nargs="+", metavar="MODEL", help="model folders, or names on the Hugging Face Hub")
    add = parser.add_argument_group("server").add_argument
    add("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in (default: 127.0.0.1)")
    add("--port", type=_port, default=5000, help="0 takes any free one (default: 5000)")
    add("--api-key", metavar="KEY", help=f"requests must give it; ${KEY_VARIABLE} keeps it out of the process list")
    add(
        "--max-body", type=count, default=Limits.body, metavar="BYTES", help="a larger body gets 413 (default: 1048576)"
    )
    add(
        "--max-queue",
        type=count,
        default=Limits.queue,
        metavar="N",
        help="requests at a time; more get 429 (default: 256)",
    )
    add(
        "--max-sentences",
        type=count,
        metavar="N",
        help="of one request; all together may have twice as many (default: 20000 for each MiB of --max-body)",
    )
    add(
        "--stop-timeout",
        type=count,
        default=30,
        metavar="SECONDS",
        help="after SIGTERM, requests that take longer get 503 (default: 30)",
    )
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a name that Host and Origin may have, or '*'; repeat it for more "
        "(default: on a loopback address with no key, only this machine's; else any)",
    )
    translation_flags.add_arguments(parser)
    add = parser.add_argument_group("speed").add_argument
    add("--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--threads", type=count, metavar="N", help="CPU threads of each model (default: all cores)")
    add("--batch-size", type=count, metavar="N", help="a request's sentences in flight (default: by device and beam)")
    options.add_precision(parser)


def run(args: argparse.Namespace) -> None:
    # Imported here so that --help works without the extra `serve`.
    from aan_plugin.inference.serving.app import make_app
    from aan_plugin.inference.serving.server import listen, serve

    api_key = _api_key(args)
    limits = Limits(args.max_body, args.max_queue, args.max_sentences or usual_sentences(args.max_body))

    def load(path: StrPath) -> Served:
        settings = translation_flags.settings(args, ModelFolder.open(path))
        with_shortlist = settings.shortlist is not None
        model = Model(
            path, args.device, args.precision, args.threads, None, with_shortlist, with_selector=settings.fast
        )
        return Served(model, settings, args.batch_size)

    with listen(args.host, args.port) as listener:
        is_local = ip_address(listener.getsockname()[0]).is_loopback
        hosts = _hosts(args, is_private=is_local and api_key is None)
        directions = ServedDirections(list(map(folder_of, args.models)), load, args.source, args.target)
        if args.glossary and sum(offer.size for offer in directions.offers) > 1:
            raise InputError("--glossary is for one direction; serve one model, and name its direction with -s and -t")
        app = make_app(directions, limits, api_key, hosts)
        if api_key is None and not is_local:
            logger.warning("anyone who can reach this machine may translate; $%s sets a key", KEY_VARIABLE)
        serve(app, listener, limits.connections, args.stop_timeout)


def _hosts(args: argparse.Namespace, is_private: bool) -> set[str]:
    """A key keeps other sites out by itself, and a server for other machines goes by names that it cannot know."""
    from aan_plugin.inference.serving.sites import ANY, host_name

    if not args.allow_host and not is_private:
        return {ANY}
    names = {args.host.lower()}
    for given in args.allow_host:
        if not (name := ANY if given == ANY else host_name(given)):
            raise InputError(f"--allow-host must be a name such as example.com, or '*', not {given!r}")
        names.add(name)
    return names


def _api_key(args: argparse.Namespace) -> str | None:
    """An empty key is more often a secret that failed to load than a wish for an open server."""
    key = os.environ.get(KEY_VARIABLE) if args.api_key is None else args.api_key
    if key is not None and not (key and key.isascii() and key.isprintable() and key == key.strip()):
        origin = f"${KEY_VARIABLE}" if args.api_key is None else "--api-key"
        raise InputError(f"{origin} must be printable ASCII, not empty, and with no space at its ends")
    return key


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be a whole number from 0 to 65535, not {text!r}")
    return int(text)
