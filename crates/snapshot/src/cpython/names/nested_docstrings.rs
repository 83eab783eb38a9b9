//! The docstrings of what a function defines, which a decorator or a library may read.
//!
//! ```python
//! def ask():
//!     class Answer(pydantic.BaseModel):
//!         "This goes into the schema."
//!     return Answer.model_json_schema()
//! ```

use ahash::AHashMap;
use livescope_activity::{Reads, Step, Usage};
use livescope_bytecode::Details;
use livescope_namespace::cpython::text;
use livescope_runtime::code::Code;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::cpython::deferred::text::{nested_in, starts_with_docstring};

/// The name and docstring of each nested definition, but for plain functions that are only called.
pub(super) fn exposed(code: Code<'_>, reads: &Reads, details: &Details) -> PyResult<Vec<(String, Vec<u8>)>> {
    let nested = nested_in(code).split_off(1);
    let mut found = Vec::new();
    for code in &nested {
        if let Some(docstring) = docstring(code)? {
            let bytes = docstring.call_method1("encode", ("utf-8", "surrogatepass"))?.extract()?;
            found.push((code.name().to_string_lossy().into_owned(), bytes));
        }
    }
    if found.is_empty() {
        return Ok(found);
    }
    // For each name: how many definitions and reads of it may let other code see the docstring.
    let mut escapes: AHashMap<String, isize> = AHashMap::new();
    for code in &nested {
        *escapes.entry(code.name().to_string_lossy().into_owned()).or_default() += 1;
    }
    for &name in &details.plain_definitions {
        escapes.entry(reads.symbols()[name].to_owned()).and_modify(|count| *count = (*count - 1).max(0));
    }
    for (_, read) in reads.iter().filter(|(_, read)| read.usage != Usage::Called) {
        if let Step::Variable(variable) = read.step
            && let Some(count) = escapes.get_mut(&reads.symbols()[reads[variable].name])
        {
            *count += 1;
        }
    }
    found.retain(|(name, _)| escapes[name] > 0);
    Ok(found)
}

fn docstring<'py>(code: &Code<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let mut strings = code.constants().iter().filter(|it| it.is_exact_instance_of::<pyo3::types::PyString>());
    if code.flags() & pyo3::ffi::CO_OPTIMIZED != 0 {
        let first = code.constants().first().filter(|_| starts_with_docstring(code));
        return Ok(first.filter(|first| strings.next().is_some_and(|it| it.is(*first))).cloned());
    }
    // A class body stores its qualified name, and then its docstring if it has one.
    let names = code.object().getattr("co_names")?.cast_into::<PyTuple>()?;
    let has_docstring = names.iter().any(|name| text(&name).is_some_and(|name| name == "__doc__"));
    Ok(strings.nth(1).filter(|_| has_docstring).cloned())
}
