//! Comparing live code with what a text compiles to.

use ahash::AHashSet;
use livescope_runtime::intern;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyCode, PyInt, PySlice, PyString, PyTuple};

use crate::cpython::bytecode::{Code, Op};

/// Whether two constants or code objects are the same, positions included.
///
/// Unlike `==`, it ignores the name of code, takes a NaN for a NaN, does not recurse and runs no user code.
pub(super) fn is_same<'py>(compiled: &Bound<'py, PyAny>, live: &Bound<'py, PyAny>) -> PyResult<bool> {
    let py = live.py();
    let mut pending = vec![(compiled.clone(), live.clone())];
    while let Some((a, b)) = pending.pop() {
        if a.is(&b) {
            continue;
        }
        if !a.get_type().is(b.get_type()) {
            return Ok(false);
        }
        let mut compare = |fields: &[&Bound<'py, PyString>]| {
            for field in fields {
                pending.push((a.getattr(field)?, b.getattr(field)?));
            }
            PyResult::Ok(true)
        };
        let is_same = if a.is_exact_instance_of::<PyCode>() {
            compare(&[
                intern!(py, "co_consts"),
                intern!(py, "co_names"),
                intern!(py, "co_varnames"),
                intern!(py, "co_cellvars"),
                intern!(py, "co_freevars"),
                intern!(py, "co_argcount"),
                intern!(py, "co_posonlyargcount"),
                intern!(py, "co_kwonlyargcount"),
                intern!(py, "co_exceptiontable"),
                intern!(py, "co_linetable"),
                intern!(py, "co_code"),
            ])? && kind(&a)? == kind(&b)?
        } else if a.is_exact_instance_of::<PySlice>() {
            compare(&[intern!(py, "start"), intern!(py, "stop"), intern!(py, "step")])?
        } else if let (Ok(a), Ok(b)) = (a.cast_exact::<PyTuple>(), b.cast_exact::<PyTuple>()) {
            pending.extend(a.iter().zip(b));
            a.len() == b.len()
        } else if a.is_exact_instance_of::<PyString>()
            || a.is_exact_instance_of::<PyBytes>()
            || a.is_exact_instance_of::<PyInt>()
            || a.is_exact_instance_of::<PyBool>()
        {
            a.eq(&b)?
        } else {
            // Floats and frozen sets. Version 2 has no back references, so equal values give equal bytes.
            let dump = |value| pyo3::marshal::dumps(value, 2).ok();
            dump(&a).zip(dump(&b)).is_some_and(|(a, b)| a.as_bytes() == b.as_bytes())
        };
        if !is_same {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The flags that the text decides. `types.coroutine` sets another.
fn kind(code: &Bound<'_, PyAny>) -> PyResult<i32> {
    let starred = ffi::CO_VARARGS | ffi::CO_VARKEYWORDS;
    let resumable = ffi::CO_GENERATOR | ffi::CO_COROUTINE | ffi::CO_ASYNC_GENERATOR;
    Ok(code.getattr(intern!(code.py(), "co_flags"))?.extract::<i32>()? & (starred | resumable))
}

/// Whether `live` may be `compiled` with more code added: it has all of its names, constants and operators.
pub(super) fn is_extension(compiled: &Bound<'_, PyAny>, live: &Bound<'_, PyAny>) -> PyResult<bool> {
    let present = ingredients(live)?;
    Ok(ingredients(compiled)?.is_subset(&present))
}

#[derive(PartialEq, Eq, Hash)]
enum Ingredient {
    Name(String),
    Constant(Vec<u8>),
    SmallInt(usize),
    Operator(usize, Option<(u32, u32)>),
}

fn ingredients(code: &Bound<'_, PyAny>) -> PyResult<AHashSet<Ingredient>> {
    let mut found = AHashSet::new();
    let mut seen = AHashSet::new();
    let mut pending = vec![code.clone()];
    while let Some(object) = pending.pop() {
        let code = Code::of(&object)?;
        pending.extend(code.children().filter(|child| seen.insert(child.as_ptr())).cloned());
        found.extend(code.names.iter().chain(&code.locals).map(|name| Ingredient::Name(name.to_string())));
        for instruction in code.instructions() {
            found.extend(match instruction.op {
                Op::LoadConst => (code.constants.get_item(instruction.argument).ok())
                    .filter(|constant| !constant.is_exact_instance_of::<PyCode>() && !constant.is_none())
                    .and_then(|constant| pyo3::marshal::dumps(&constant, 2).ok())
                    .map(|bytes| Ingredient::Constant(bytes.as_bytes().to_vec())),
                Op::LoadSmallInt => Some(Ingredient::SmallInt(instruction.argument)),
                Op::Operator => {
                    Some(Ingredient::Operator(instruction.argument, instruction.span.map(|it| it.end)))
                }
                _ => None,
            });
        }
    }
    Ok(found)
}
