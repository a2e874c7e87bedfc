"""Displays frames in a window. Importing it needs the `watch` extra."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from tandem.envs.rendering import has_screen
from tandem.errors import SettingError, require_extra

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # Environments initialise audio, and play none.
with require_extra("watch"):
    import pygame


class WindowClosedError(Exception):
    """The user closed the window."""


@contextmanager
def open_window(title: str, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that displays uint8 frames of shape `(height, width, 3)` at `fps`."""
    if not (has_screen() or os.environ.get("SDL_VIDEODRIVER")):
        raise SettingError("There is no screen for a window. Set video to a file, such as out.mp4.")
    clock = pygame.time.Clock()
    windows: list[pygame.Window] = []

    def display_frame(frame: np.ndarray) -> None:
        surface = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        if not windows:
            windows.append(pygame.Window(title, surface.get_size()))
        windows[0].get_surface().blit(surface, (0, 0))
        windows[0].flip()
        if any(event.type in (pygame.QUIT, pygame.WINDOWCLOSE) for event in pygame.event.get()):
            raise WindowClosedError
        clock.tick(fps)

    try:
        pygame.display.init()
    except pygame.error as error:
        raise SettingError(f"Cannot open a window: {error}. Set video to a file instead.") from None
    try:
        yield display_frame
    finally:
        for window in windows:
            window.destroy()
