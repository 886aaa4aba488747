"""Multi-process serving under gunicorn, because the GIL limits one process to little more than one core.

Workers are forked after the models are loaded, so they share that memory. Otherwise they are independent replicas.
"""

import logging
import os
import shutil
from typing import Any

import uvicorn
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from uvicorn_worker import UvicornWorker

from loamlight.service.settings import METRICS_DIRECTORY_ENV_VAR

# Long enough for an upload at the size limit to finish after SIGTERM.
_GRACEFUL_TIMEOUT_SECONDS = 3600


class _RootHandlerLogger(Logger):  # type: ignore[misc]
    def setup(self, _config: object) -> None:
        """Send gunicorn's error log to the root logger's handlers."""
        self.error_log.handlers = logging.getLogger().handlers
        self.error_log.setLevel(logging.INFO)


def run_gunicorn_workers(config: uvicorn.Config, uvicorn_options: dict[str, Any], worker_count: int) -> None:
    """Serve `config.app` from `worker_count` processes until SIGTERM or SIGINT.

    `uvicorn_options` are the keyword arguments of `config` that each worker's own `uvicorn.Config` also needs.
    """

    class Worker(UvicornWorker):  # type: ignore[misc]
        CONFIG_KWARGS = uvicorn_options

        async def callback_notify(self) -> None:
            # Unlike gunicorn's built-in workers, UvicornWorker keeps running and holds the port after
            # the master is killed.
            if os.getppid() != self.ppid:
                shutil.rmtree(os.environ[METRICS_DIRECTORY_ENV_VAR], ignore_errors=True)
                os._exit(1)

    # Bind once without SO_REUSEPORT to fail if the port is in use. The workers' sockets would silently share it.
    with config.bind_socket() as probe_socket:
        host, port = probe_socket.getsockname()[:2]
    gunicorn_settings = {
        "bind": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
        # With one socket per worker, the kernel balances connections evenly. With a shared socket, one worker accepts
        # a whole burst.
        "reuse_port": True,
        "workers": worker_count,
        "worker_class": Worker,
        "worker_tmp_dir": os.environ[METRICS_DIRECTORY_ENV_VAR],
        "logger_class": _RootHandlerLogger,
        "keepalive": config.timeout_keep_alive,
        "timeout": 0,
        "graceful_timeout": _GRACEFUL_TIMEOUT_SECONDS,
        "control_socket_disable": True,
    }

    class Application(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in gunicorn_settings.items():
                self.cfg.set(name, value)

        def load(self) -> object:
            return config.app

    Application().run()
