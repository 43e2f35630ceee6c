"""Writes the release's layout."""

from collections.abc import Iterable

from .._support.atomic import atomic_write
from .npz import npz_bytes
from .release import label_list_path, settings_comment, stored_events
from .writer import Row, Sample, Writer, has_length


class NpzWriter(Writer):
    def write(self, split: str, chunk: int, samples: Iterable[Sample]) -> list[Row]:
        rows, comment = [], settings_comment(self.odg)
        for sample in samples:
            data = npz_bytes(stored_events(sample.frames), comment)
            path = self.folder / split / sample.name
            path.parent.mkdir(parents=True, exist_ok=True)
            # Waiting for the disk would take longer than the conversion. `holds` makes up for it.
            with atomic_write(path, sync=False) as file:
                file.write(data)
            rows.append(Row.of(sample, data))
        return rows

    def holds(self, split: str, chunk: int, rows: list[Row]) -> bool:
        return all(has_length(self.folder / split / row.name, row.length) for row in rows)

    def finish(self, split: str, chunks: Iterable[list[Row]]) -> None:
        with atomic_write(label_list_path(self.folder, split)) as file:
            for rows in chunks:
                file.writelines(" ".join(map(str, row[:4])).encode() + b"\n" for row in rows)
