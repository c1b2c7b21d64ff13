"""Tests of the installed chart, its images and the command line, on the real cluster."""
