"""Runs AutoGraph (the `diastatic-malt` package) on livescope's passes. Call `change_imports` before importing it."""

import importlib.util  # noqa: F401  (AutoGraph uses it without importing it)
import sys
import types

from livescope import activity, anno, cache, flow, parser, qual_names


def change_imports():
    """Does what editing AutoGraph's `import` lines would."""
    # One call of `flow.resolve` does the work of four modules, so the other three have nothing left to do.
    done = types.SimpleNamespace(build=lambda node: None, resolve=lambda node, context, graphs: node)
    definitions = types.SimpleNamespace(
        resolve=lambda node, context, graphs, **options: flow.resolve(node, **options),
        Definition=flow.Definition,
    )
    modules = {
        "anno": anno,
        "cache": cache,
        "cfg": done,
        "qual_names": qual_names,
        "static_analysis.activity": activity,
        "static_analysis.annos": anno,
        "static_analysis.liveness": done,
        "static_analysis.reaching_definitions": definitions,
        "static_analysis.reaching_fndefs": done,
    }
    sys.modules.update({f"malt.pyct.{name}": module for name, module in modules.items()})
    import malt.pyct.parser

    malt.pyct.parser.parse_entity = parser.parse_entity
    malt.pyct.parser.parse_expression = parser.parse_expression
