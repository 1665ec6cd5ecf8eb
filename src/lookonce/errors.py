"""Faults in what the user gave. Each message names the file or setting, and the cause."""


class Error(Exception):
    """The base of every fault that a user can mend."""


class ModelError(Error):
    """A cfg, weights, names or model file is missing, damaged or unsupported."""


class ImageError(Error):
    """An image or video is missing or cannot be decoded."""


class DatasetError(Error):
    """A dataset or results file is missing, damaged or ambiguous."""


class SettingError(Error, ValueError):
    """An argument is out of range, or needs something that is not installed."""


class TrainingError(Error):
    """A training run cannot start or cannot go on."""


class NoLabelsError(DatasetError):
    """The path is not a dataset of any known kind."""
