"""The files that a running server follows: its config, its tokens and its TLS files."""

import logging
import threading
import time

from callprep_server.registry.config.reloading import POLL_SECONDS, Reloader
from callprep_server.rpc.credentials import Certificates, Tokens
from callprep_server.runtime.settings import Settings

_log = logging.getLogger(__name__)


class WatchedFiles:
    """The last good content of each file.

    A new worker gets a copy, so a broken file cannot stop it.
    """

    def __init__(self, settings: Settings) -> None:
        tls = [p for p in (settings.tls_cert, settings.tls_key, settings.tls_client_ca) if p]
        self.certificates = Certificates(*tls) if tls else None
        self.tokens = Tokens(settings.token_file) if settings.token_file else None
        self.config = Reloader(settings.config)

    def failures(self) -> list[int]:
        """Failed reloads so far: of the config, the tokens and the TLS files."""
        return [file.failures if file else 0 for file in self._each()]

    def poll(self) -> None:
        for file in self._each():
            try:
                if file:
                    file.poll()
            except Exception:  # One fault must not end reloading for good.
                _log.exception("internal error in a reload")

    def follow(self) -> None:
        """Poll from now on, in a thread, since a large config takes a while to load."""

        def forever() -> None:
            while True:
                time.sleep(POLL_SECONDS)
                self.poll()

        threading.Thread(target=forever, name="reload", daemon=True).start()

    def _each(self) -> tuple[Reloader, Tokens | None, Certificates | None]:
        return self.config, self.tokens, self.certificates
