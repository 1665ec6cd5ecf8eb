"""Darknet's file formats, read and written."""
