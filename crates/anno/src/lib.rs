//! Node ids and typed side tables, so that facts sit beside a syntax tree.
