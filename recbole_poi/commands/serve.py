"""`serve`: a run's lists over HTTP."""

import gc
import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

from pydantic import BaseModel, Field

from recbole_poi.errors import InputError, validated
from recbole_poi.files import PathLike
from recbole_poi.host import torch_threads
from recbole_poi.runs.folder import RunFolder
from recbole_poi.serving.kinds import suggestions
from recbole_poi.serving.store import Store

TOKEN = "RECBOLE_POI_TOKEN"

_BACKLOG = 2048

logger = logging.getLogger(__name__)


class _Address(BaseModel):
    host: str = Field(min_length=1)
    port: int = Field(ge=0, le=65535)


def serve(
    run_dir: PathLike,
    host: str = "127.0.0.1",
    port: int = 8000,
    store: PathLike | None = None,
    *,
    suggest_file: PathLike | None = None,
    model: str | type | None = None,
) -> None:
    """Answer requests until interrupted. It prints its address, and its token unless RECBOLE_POI_TOKEN gives that.

    Args:
        port: 0 takes any free one.
        store: the SQLite file of the check-ins that it is sent; by default `RUN_DIR.sqlite`, beside the folder.
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError("`serve` needs FastAPI and uvicorn. Install them with `pip install 'recbole-poi[serve]'`.")
    import uvicorn

    from recbole_poi.server.app import make_app
    from recbole_poi.server.guard import link_key
    from recbole_poi.server.service import Service

    address, folder = validated(_Address, {"host": host, "port": port}), RunFolder(run_dir)
    rules = Path(suggest_file) if suggest_file else None
    suggestions(rules)
    given = os.environ.get(TOKEN, "").strip()
    token = given or secrets.token_urlsafe(32)
    path = Path(store).expanduser() if store else Path(f"{os.path.abspath(folder.path)}.sqlite")  # noqa: PTH100
    # A batch is too small for more threads, which would wait for a core that the clients use.
    with torch_threads(1), _imports_frozen():
        service = Service(folder, model, Store(path))
        app = make_app(service, token, rules)
        # An access log would hold spots, ids and the link's key.
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none", backlog=_BACKLOG))
        with _listening(address) as listener, suppress(KeyboardInterrupt):
            bound, port = listener.getsockname()[:2]
            if not ip_address(bound).is_loopback:
                logger.warning("This is plain HTTP, open to other machines. Put a proxy with TLS in front of it.")
            origin = f"http://{f'[{host}]' if ':' in host else host}:{port}"
            lines = [f"Serving {service.recommender.label} at {origin}", f"Check-ins go to {path}"]
            lines += [] if given else [f"Token: {token}"]
            print(*lines, f"In a browser: {origin}/map?key={link_key(token)}", sep="\n", flush=True)
            server.run([listener])


@contextmanager
def _imports_frozen() -> Iterator[None]:
    """Or each full collection of garbage walks all of torch's objects, and holds every request up for 0.15 s."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _listening(address: _Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {address.host}, port {address.port}: {error.strerror}. Check --host and --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms for its header
    return listener
