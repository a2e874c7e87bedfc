"""Encodes frames as a video file with ffmpeg. Importing it needs the `watch` extra."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tandem import storage
from tandem.errors import EnvError, StorageError, require_extra

with require_extra("watch"):
    import imageio_ffmpeg


class VideoFormat(NamedTuple):
    """The frame rate limit, filter graph and output options that ffmpeg gets for a file type."""

    max_fps: int
    filters: str
    options: str


# H.264 needs even dimensions. Browsers slow down a GIF with more than 50 frames a second.
VIDEO_FORMATS = {
    ".mp4": VideoFormat(
        60, "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt yuv420p -preset veryfast -f mp4"
    ),
    ".gif": VideoFormat(
        25,
        "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1",
        "-gifflags 0 -f gif",
    ),
}


@contextmanager
def open_video(path: Path, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends uint8 frames of shape `(height, width, 3)` to `path`.

    Frames stream to ffmpeg, so memory does not grow. `path` is replaced only on success.
    """
    with (
        storage.replace_atomically(path) as temporary_path,
        VideoEncoder(path, temporary_path, fps) as encoder,
    ):
        yield encoder.write_frame
        encoder.finalise_video()


class VideoEncoder(ExitStack):
    """An ffmpeg process that writes the video for `path` to `temporary_path`."""

    def __init__(self, path: Path, temporary_path: Path, fps: float):
        super().__init__()
        self._path, self._temporary_path, self._fps = path, temporary_path, fps
        self._frame_shape: tuple[int, ...] | None = None

    def write_frame(self, frame: np.ndarray) -> None:
        """Append `frame`. The first one starts ffmpeg."""
        if self._frame_shape is None:
            self._start_process(frame.shape)
        if frame.shape != self._frame_shape:
            raise EnvError(
                f"render returned the shape {self._frame_shape} and then {frame.shape}. "
                "Keep one size."
            )
        assert self._process.stdin
        try:
            self._process.stdin.write(frame.tobytes())
        except BrokenPipeError:
            self.finalise_video()  # It raises the cause.

    def finalise_video(self) -> None:
        """Wait for ffmpeg, and raise `StorageError` if it failed."""
        self._close_input()
        exit_status = self._process.wait()
        self._error_log.seek(0)
        # ffmpeg only logs some failed writes, without a non-zero exit status.
        if (message := self._error_log.readline().strip()) or exit_status:
            cause = message or f"exit status {exit_status}"
            raise StorageError(f"Cannot write {self._path}. ffmpeg failed: {cause}")

    def _start_process(self, frame_shape: tuple[int, ...]) -> None:
        height, width, _ = self._frame_shape = frame_shape
        video_format = VIDEO_FORMATS[self._path.suffix.lower()]
        source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {float(self._fps)} -i -"
        filters = f"fps={min(self._fps, video_format.max_fps)}:eof_action=pass"
        command = [
            imageio_ffmpeg.get_ffmpeg_exe(),
            *f"-y -v error {source} -vf {filters},{video_format.filters}".split(),
            *video_format.options.split(),
            f"file:{self._temporary_path}",
        ]
        with storage.translate_write_errors(self._path):
            self._error_log = self.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
            # With SIGXFSZ still ignored, a file size limit gives an error message.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stderr=self._error_log, restore_signals=False
            )
        self.callback(self._terminate_process)

    def _terminate_process(self) -> None:
        """Stop ffmpeg before its file is removed, so that it cannot create the file afterwards."""
        self._process.kill()
        self._process.wait()
        self._close_input()

    def _close_input(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
