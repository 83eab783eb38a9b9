//! The digest of one function's own code.

use livescope_cache::cpython::WeakMap;
use livescope_runtime::intern;
use livescope_syntax::Tree;
use pyo3::prelude::*;
use pyo3::types::{PyCode, PyFrozenSet, PyString, PyTuple};

use super::scalar;
use crate::Digest;
use crate::digest::Encoder;
use crate::tag::Tag;

/// It depends on where the function was defined, not on what it does.
const CO_NESTED: u32 = 0x10;

/// Set by `from __future__ import annotations`.
const CO_FUTURE_ANNOTATIONS: u32 = 0x100_0000;

/// The tree, and what outside it decides how it is compiled.
pub(crate) fn tree_digest(
    code: &Bound<'_, PyAny>,
    tree: &Tree,
    private_class: Option<&str>,
) -> PyResult<Digest> {
    static DIGESTS: WeakMap<Digest> = WeakMap::new();
    DIGESTS.get(code).map_or_else(
        || {
            let mut text = Vec::new();
            tree.write_canonical(&mut |bytes| text.extend_from_slice(bytes));
            let mut out = Encoder::default();
            out.field(Tag::Tree, &text);
            if let Some(class) = private_class {
                out.text(class);
            }
            if code.getattr(intern!(code.py(), "co_flags"))?.extract::<u32>()? & CO_FUTURE_ANNOTATIONS != 0 {
                out.number(CO_FUTURE_ANNOTATIONS as usize);
            }
            DIGESTS.insert(code, out.finish())
        },
        Ok,
    )
}

/// The instructions, names and constants, with those of nested code. Positions and docstrings are left out.
pub(crate) fn bytecode_digest(code: &Bound<'_, PyAny>) -> PyResult<Digest> {
    static DIGESTS: WeakMap<Digest> = WeakMap::new();
    if let Some(known) = DIGESTS.get(code) {
        return Ok(known);
    }
    let py = code.py();
    let loads: Vec<u16> = py.import("opcode")?.getattr("hasconst")?.extract()?;
    let mut out = Encoder::default();
    let mut waiting = vec![code.clone()];
    while let Some(item) = waiting.pop() {
        py.check_signals()?;
        if item.is_instance_of::<PyCode>() {
            let instructions = item.getattr("co_code")?;
            let instructions: &[u8] = instructions.extract()?;
            out.field(Tag::CodeObject, instructions);
            out.number((item.getattr("co_flags")?.extract::<u32>()? & !CO_NESTED) as usize);
            for name in FIELDS {
                waiting.push(item.getattr(name)?);
            }
            let mut constants: Vec<Bound<'_, PyAny>> = item.getattr("co_consts")?.extract()?;
            let loads_first =
                instructions.chunks_exact(2).any(|unit| unit[1] == 0 && loads.contains(&unit[0].into()));
            if let Some(docstring) =
                constants.first_mut().filter(|first| !loads_first && first.is_instance_of::<PyString>())
            {
                *docstring = py.None().into_bound(py);
            }
            out.number(constants.len());
            waiting.extend(constants);
        } else if let Ok(tuple) = item.cast::<PyTuple>() {
            out.field(Tag::Tuple, &[]);
            out.number(tuple.len());
            waiting.extend(tuple);
        } else if let Ok(set) = item.cast::<PyFrozenSet>() {
            let mut members = set
                .iter()
                .map(|member| Ok((member.repr()?.to_string(), member)))
                .collect::<PyResult<Vec<_>>>()?;
            members.sort_by(|(first, _), (second, _)| first.cmp(second));
            out.field(Tag::Members, &[]);
            out.number(members.len());
            waiting.extend(members.into_iter().map(|(_, member)| member));
        } else if scalar::is_scalar(&item) {
            scalar::write(&item, &mut out)?;
        } else {
            // A slice, or whatever a tool has put among the constants.
            out.field(Tag::Printed, item.repr()?.to_string().as_bytes());
        }
    }
    DIGESTS.insert(code, out.finish())
}

const FIELDS: [&str; 9] = [
    "co_name",
    "co_argcount",
    "co_posonlyargcount",
    "co_kwonlyargcount",
    "co_names",
    "co_varnames",
    "co_freevars",
    "co_cellvars",
    "co_exceptiontable",
];
