"""Tells spark-offset-sync how each streaming query is doing, where a jar cannot be added.

    add_listener(spark, "http://host:9464", token)

Call it before the queries start. It never blocks or raises into Spark.
"""

from __future__ import annotations

import atexit
import json
import logging
import math
import re
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from datetime import datetime
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.streaming.listener import (
    QueryIdleEvent,
    QueryProgressEvent,
    QueryStartedEvent,
    QueryTerminatedEvent,
    StreamingQueryListener,
)

Snapshot = dict[str, Any]

RESEND_SECONDS = 15
FLUSH_SECONDS = 2
TIMEOUT_SECONDS = 3
RETRY_SECONDS = 1
COMPLAIN_SECONDS = 600
LONGEST_ERROR = 500
# Bounds the memory of a client that runs short queries for months.
MOST_ENDED = 100

log = logging.getLogger("spark_offset_sync")


def add_listener(spark: SparkSession, url: str, token: str) -> None:
    """Reports the session's queries to the daemon at this address."""
    url, token = (url or "").strip(), (token or "").strip()
    # Neither is quoted, since either may hold a secret.
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~-]*)?", url):
        log.error("Nothing is reported: the address must look like http://host:9464")
        return
    if not re.fullmatch(r"[!-~]+", token):
        log.error("Nothing is reported: the token is missing, or is not ASCII without spaces")
        return
    outbox = _Outbox()
    _start_daemon_thread(_Sender(outbox, url, token).run)
    atexit.register(outbox.flush)
    # Spark Connect's thread for events takes after the one that adds the listener. Unless it is a
    # daemon thread, a job that has failed never exits.
    _start_daemon_thread(lambda: spark.streams.addListener(_Listener(outbox))).join()


def _start_daemon_thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="spark-offset-sync", daemon=True)
    thread.start()
    return thread


class _Listener(StreamingQueryListener):
    def __init__(self, outbox: _Outbox) -> None:
        self._outbox = outbox

    def onQueryStarted(self, event: QueryStartedEvent) -> None:
        _guarded(lambda: self._outbox.start(_started(event)))

    def onQueryProgress(self, event: QueryProgressEvent) -> None:
        _guarded(lambda: self._outbox.update(str(event.progress.runId), _progressed(event)))

    def onQueryIdle(self, event: QueryIdleEvent) -> None:
        _guarded(lambda: self._outbox.update(str(event.runId), {}))

    def onQueryTerminated(self, event: QueryTerminatedEvent) -> None:
        _guarded(lambda: self._outbox.update(str(event.runId), _ended(event)))


def _guarded(step: Callable[[], None]) -> None:
    try:
        step()
    except Exception:
        log.warning("An event could not be reported", exc_info=True)


def _started(event: QueryStartedEvent) -> Snapshot:
    return {
        "version": 1,
        "id": str(event.id),
        "run_id": str(event.runId),
        "run_started_at": _millis(event.timestamp),
        "sequence": 0,
        "name": event.name,
        "state": "running",
    }


def _progressed(event: QueryProgressEvent) -> Snapshot:
    # The attributes spell offsets differently in each release; the JSON does not.
    batch = json.loads(event.progress.json)
    # A trigger that ran no batch has finished nothing.
    if "addBatch" not in batch["durationMs"]:
        return {}
    return {
        "progress": {
            "batch": batch["batchId"],
            "started_at": _millis(batch["timestamp"]),
            "duration_ms": max(0, batch["durationMs"]["triggerExecution"]),
            "input_records_per_second": _total(batch["sources"], "inputRowsPerSecond"),
            "processing_records_per_second": _total(batch["sources"], "processedRowsPerSecond"),
            "sources": [_source(source) for source in batch["sources"]],
        }
    }


def _source(source: dict[str, Any]) -> dict[str, str | None]:
    # Other sources keep only their place: their descriptions can hold addresses and passwords.
    if not source["description"].startswith("Kafka"):
        return {"description": "", "end_offset": None}
    end = source.get("endOffset")
    return {"description": "Kafka", "end_offset": json.dumps(end) if isinstance(end, dict) else end}


def _total(sources: list[dict[str, Any]], rate: str) -> float | None:
    total = sum(float(source.get(rate, "nan")) for source in sources)
    return total if math.isfinite(total) else None


def _ended(event: QueryTerminatedEvent) -> Snapshot:
    if event.exception is None:
        return {"state": "stopped"}
    return {"state": "failed", "error": event.exception.strip().split("\n")[0][:LONGEST_ERROR]}


def _millis(timestamp: str) -> int:
    return round(datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp() * 1000)


class _Outbox:
    """Each query's newest run, and which are due. No one holds the lock during I/O."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._runs: dict[str, Snapshot] = {}
        self._due: dict[str, None] = {}
        self._is_sending = False

    def start(self, run: Snapshot) -> None:
        with self._changed:
            earlier = [key for key, other in self._runs.items() if other["id"] == run["id"]]
            ended = [key for key, other in self._runs.items() if other["state"] != "running"]
            for key in earlier + ended[:-MOST_ENDED]:
                self._runs.pop(key, None)
                self._due.pop(key, None)
            self._runs[run["run_id"]] = run
            self.update(run["run_id"], {})

    def update(self, run_id: str, change: Snapshot) -> None:
        with self._changed:
            if run := self._runs.get(run_id):
                run.update(change, sequence=run["sequence"] + bool(change))
                self._due[run_id] = None
                self._changed.notify_all()

    def make_all_due(self) -> None:
        with self._changed:
            self._due.update(dict.fromkeys(self._runs))

    def take(self, seconds: float) -> Snapshot | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._due, seconds):
                return None
            run_id = next(iter(self._due))
            del self._due[run_id]
            self._is_sending = True
            return dict(self._runs[run_id])

    def settle(self, sent: Snapshot, must_retry: bool) -> None:
        """Ends a take. A failed run stays, so that a restarted daemon hears of it too."""
        with self._changed:
            self._is_sending = False
            if must_retry:
                self.update(sent["run_id"], {})
            elif sent["state"] == "stopped" and sent["run_id"] not in self._due:
                self._runs.pop(sent["run_id"], None)
            self._changed.notify_all()

    def flush(self) -> None:
        """Also waits for running queries, whose last event may still be on its way here."""

        def is_flushed() -> bool:
            is_running = any(run["state"] == "running" for run in self._runs.values())
            return not (self._due or self._is_sending or is_running)

        with self._changed:
            self._changed.wait_for(is_flushed, FLUSH_SECONDS)


class _Sender:
    def __init__(self, outbox: _Outbox, url: str, token: str) -> None:
        self._outbox = outbox
        self._route = url.rstrip("/") + "/api/v1/events"
        self._token = token
        self._quiet_until = time.monotonic()

    def run(self) -> None:
        resend_at = time.monotonic() + RESEND_SECONDS
        while True:
            if time.monotonic() >= resend_at:
                self._outbox.make_all_due()
                resend_at = time.monotonic() + RESEND_SECONDS
            if snapshot := self._outbox.take(resend_at - time.monotonic()):
                must_retry = not self._deliver(snapshot)
                self._outbox.settle(snapshot, must_retry)
                time.sleep(RETRY_SECONDS if must_retry else 0)

    def _deliver(self, snapshot: Snapshot) -> bool:
        """Whether the daemon has had its say. A refused snapshot comes again with the resend."""
        try:
            body = json.dumps(snapshot, ensure_ascii=False).encode(errors="replace")
            request = urllib.request.Request(
                self._route, body, {"Content-Type": "application/json"}
            )
            # A redirect must not take the token elsewhere.
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
            try:
                urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS).close()
            except urllib.error.HTTPError as refusal:
                with refusal:
                    cause = refusal.read(600).decode(errors="replace").strip()
                self._complain(f"it answered {refusal.code} {cause!r}")
                return refusal.code < 500
        except Exception as error:  # noqa: BLE001 - this thread must outlive any fault
            self._complain(repr(error))
            return False
        return True

    def _complain(self, why: str) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + COMPLAIN_SECONDS
            why = why.replace(self._token, "[token]")
            log.warning("Cannot report to %s, and will keep trying: %s", self._route, why)
