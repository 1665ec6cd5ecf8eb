"""Labelled images: reading VOC, COCO and YOLO datasets, checking them, and fitting anchors."""

from lookonce.data.dataset import Dataset, Problem, Sample
from lookonce.data.reading import read_dataset

__all__ = ["Dataset", "Problem", "Sample", "read_dataset"]
