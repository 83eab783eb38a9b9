"""Prints what the package in the second folder breaks of the one in the first, and fails if anything."""

import sys

import griffe


def load(folder: str) -> griffe.Object | griffe.Alias:
    return griffe.load("livescope", search_paths=[folder], allow_inspection=False, resolve_aliases=True)


breakages = list(griffe.find_breaking_changes(load(sys.argv[1]), load(sys.argv[2])))
for breakage in breakages:
    print(breakage.explain())
sys.exit(bool(breakages))
