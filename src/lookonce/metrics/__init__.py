"""Scoring detections as the VOC and COCO benchmarks do."""
