"""Play a saved policy into a window, a video or a dataset."""
