"""Text and live definitions as `ast` nodes."""

from livescope._native.parser import parse_entity, parse_expression

__all__ = ["parse_entity", "parse_expression"]
