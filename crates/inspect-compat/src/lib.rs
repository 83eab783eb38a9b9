//! Decorator-aware inspection of Python callables: argument specs, binding, source and bytecode.
