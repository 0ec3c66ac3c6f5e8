"""The commands that run until they are stopped."""

import asyncio
import ctypes
import logging
import os
import platform
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from ..schemas.errors import GinghamError
from ..schemas.settings import Settings
from ..web.logs import start_logging
from .broker import LocalKafka
from .options import Tuning, Where
from .target import tune_all

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3  # from malloc.h
MALLOC_MEGABYTES = {M_TRIM_THRESHOLD: 128, M_TOP_PAD: 16, M_MMAP_THRESHOLD: 31}

log = logging.getLogger("gingham")


def run(where: Where, data_dir: Path | None, http: str | None, tuning: Tuning) -> None:
    settings = where.settings({"data_dir": data_dir and str(data_dir), "http.address": http})
    settings = tune_all(settings, tuning)
    start_logging(settings)
    _keep_freed_memory()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = 0
    try:
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            kafka = (
                None if settings.kafka.broker else stack.enter_context(LocalKafka(Path(settings.data_dir)))
            )
            if kafka:
                log.info("a local Kafka is listening on %s", kafka.address)
            asyncio.new_event_loop().run_until_complete(_work(settings, kafka))
    except GinghamError as error:
        log.error("%s", error)
        status = 1
    except Exception:
        log.exception("the worker failed")
        status = 1
    # A thread that still waits on an absent broker must not keep the process alive. Nothing is lost by this.
    logging.shutdown()
    os._exit(status)


def broker(port: int, data_dir: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), LocalKafka(data_dir, port) as kafka:
        print(f"Kafka is listening on {kafka.address}. Ctrl-C stops it.", file=sys.stderr)
        kafka.process.wait()
        kafka.check()


def _keep_freed_memory() -> None:
    """By default glibc hands each step's large arrays back to the system, and faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in MALLOC_MEGABYTES.items():
            ctypes.CDLL(None).mallopt(option, megabytes * 2**20)


async def _work(settings: Settings, kafka: LocalKafka | None) -> None:
    from ..agents.scheduling import schedule_event_loop
    from ..agents.worker import Worker
    from ..web.server import serving

    schedule_event_loop()
    worker = Worker(settings)
    async with serving(worker):
        log.info("serving %s", settings.http.url)
        working = asyncio.create_task(worker.run())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, working.cancel)
        while not (await asyncio.wait([working], timeout=1))[0]:
            if kafka:
                kafka.check()
        if not working.cancelled():
            working.result()
    log.info("stopped")
