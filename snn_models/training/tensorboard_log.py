"""TensorBoard's event file, written without its thread, where a full disk could not be caught."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


class TensorBoardLog:
    def __init__(self, folder: Path, updates_done: int) -> None:
        folder.mkdir(exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        self._write(file_version="brain.Event:2")
        # This drops what an interrupted run logged after its checkpoint.
        self._write(step=updates_done + 1, session_log=SessionLog(status=SessionLog.START))

    def add(self, update: int, groups: dict[str, dict[str, float]]) -> None:
        values = [
            Summary.Value(tag=f"{group}/{name}", simple_value=value)
            for group, values in groups.items()
            for name, value in values.items()
        ]
        self._write(step=update, summary=Summary(value=values))

    def _write(self, **content: object) -> None:
        try:
            with self._path.open("ab") as file:
                RecordWriter(file).write(
                    Event(wall_time=time.time(), **content).SerializeToString()
                )
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from error
