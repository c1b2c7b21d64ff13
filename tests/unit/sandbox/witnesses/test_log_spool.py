import asyncio
import errno
import hashlib
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from witnessbox.sandbox.witnesses.log_spool import LogSpool
from witnessbox.wire.messages.core import Failed
from witnessbox.wire.messages.job import ReadLog
from witnessbox.wire.messages.results import WitnessId
from witnessbox.wire.shared.log_format import TAIL_BYTES, FrameKind, FrameReader, frame


def spooled(folder, *steps, **options):
    spool = LogSpool(**options)
    spool.open(str(folder))
    for index, writes in enumerate(steps):
        spool.begin_step(index, WitnessId(f"step-{index}", None))
        for is_stderr, data in writes:
            spool.write(is_stderr, data)
    spool.end()
    return spool


def read_all(spool):
    """Returns the frames, with neighbours of one stream joined, and the last piece."""
    log, frames = b"", []
    while not (piece := asyncio.run(spool.read(ReadLog(len(log), 0)))).digest:
        log += piece.data
    assert hashlib.sha256(log + piece.data).hexdigest() == piece.digest
    for kind, data in FrameReader().feed(log + piece.data):
        if frames and frames[-1][0] == kind != FrameKind.STEP:
            data = frames.pop()[1] + data
        frames.append((kind, b"" if kind == FrameKind.STEP else data))
    return frames, piece


def test_every_byte_up_to_the_limit_is_kept_in_order_in_a_file_with_no_name(tmp_path):
    large = os.urandom(50_000)
    spool = spooled(tmp_path, [(False, b"a"), (True, b"b"), *[(False, large)] * 30], [], limit=1_500_002)

    frames, last = read_all(spool)

    assert [(kind.name, data) for kind, data in ((FrameKind(kind), data) for kind, data in frames)] == [
        *(("STEP", b""), ("STDOUT", b"a"), ("STDERR", b"b"), ("STDOUT", large * 30), ("STEP", b""), ("END", b"")),
    ]
    assert (last.cut_bytes, list(tmp_path.iterdir())) == (0, [])


@pytest.mark.parametrize("size", [7, 1000, 65_536])
def test_past_the_limit_each_step_keeps_its_end_and_tells_the_cut(tmp_path, size):
    text = os.urandom(TAIL_BYTES + 70_000)
    writes = [(False, text[start : start + size]) for start in range(0, len(text), size)]

    frames, last = read_all(spooled(tmp_path, writes, [(True, b"why it failed")], limit=1000))

    assert [data for _, data in frames] == [b"", text[:1000], b"69000", text[-TAIL_BYTES:], b"", b"why it failed", b""]
    assert (frames[2][0], last.cut_bytes) == (FrameKind.CUT, 69_000)


def test_output_that_changes_stream_at_every_byte_takes_bounded_room_and_is_counted(tmp_path):
    frames, last = read_all(spooled(tmp_path, [(bool(each % 2), b"x") for each in range(200_000)], limit=100_000))

    assert len(frames) < 70_000
    assert sum(len(data) for kind, data in frames if kind != FrameKind.CUT) + last.cut_bytes == 200_000


def test_a_reader_waits_for_output_and_then_gets_what_there_is(tmp_path):
    async def main():
        spool = LogSpool()
        spool.open(str(tmp_path))
        reading = asyncio.create_task(spool.read(ReadLog(0, 0)))
        await asyncio.sleep(0)
        assert not reading.done()
        spool.write(False, b"so far")
        return await reading

    piece = asyncio.run(main())
    assert (piece.data, piece.digest) == (frame(FrameKind.STDOUT, b"so far"), None)


def test_a_full_disk_stops_the_log_and_not_the_job_and_gives_no_digest(tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", no_space)
        spool = spooled(tmp_path, [(False, b"lost")])
    with pytest.raises(Failed, match="No space left"):
        read_all(spool)


@given(st.lists(st.tuples(st.sampled_from(FrameKind), st.binary(max_size=20))), st.integers(1, 30))
def test_frames_are_read_wherever_the_pieces_end(frames, size):
    log, reader = b"".join(frame(*each) for each in frames), FrameReader()
    assert [each for start in range(0, len(log), size) for each in reader.feed(log[start : start + size])] == frames
