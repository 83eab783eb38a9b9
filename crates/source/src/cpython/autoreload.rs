//! Functions that IPython's `%autoreload` has patched.
//!
//! After an edit, IPython compiles each changed `def` separately from `ast.unparse`, and the others keep their old
//! line numbers. Positions in such code are unreliable. So the definition is found by its qualified name, and
//! verified by comparing canonical forms, which ignore layout.

use livescope_bytecode::cpython::is_same_code;
use livescope_runtime::code::Code;
use livescope_runtime::{intern, module, unless_raised};
use livescope_syntax::text::{Definition, nesting_bound};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFunction, PyString, PyTuple};

use super::compiled::{FUTURE_FLAGS, Recipe, with_compiler_stack};
use super::literals::has_other_defaults;
use super::origin::Origin;
use super::{disk, table};

/// The function's definition in its module's file, as that is now.
pub(super) fn find_patched<'py>(
    function: &Bound<'py, PyFunction>,
    code: &Code<'py>,
    origin: &Origin<'py>,
) -> PyResult<Option<Definition>> {
    let py = function.py();
    // A function that the edit added is compiled under the name `<string>`.
    let in_module = module::loaded(py, intern!(py, "IPython.extensions.autoreload"))
        .and_then(|_| origin.at_module_file())
        .filter(|it| it.is_file(&origin.file) || origin.file.to_string_lossy() == "<string>");
    let Some(Origin { file, .. }) = in_module else { return Ok(None) };
    let current = unless_raised(py, disk::current(&file, &table::versions(py, &file.to_string_lossy())))?;
    let Some(document) = current.flatten().filter(|it| it.may_be_edited(py)) else { return Ok(None) };

    let compiled = document.compiled(py, Recipe::Whole(code.flags() & FUTURE_FLAGS), None)?;
    let loaded = with_compiler_stack(py, nesting_bound(document.text.as_str()), |py| {
        let loaded = py.import("marshal")?.call_method1("loads", (PyBytes::new(py, compiled.all_bytes()),));
        Ok(unless_raised(py, loaded)?.map(Bound::unbind))
    })?;
    let Some(modules) = loaded else { return Ok(None) };
    let modules = modules.into_bound(py).cast_into::<PyTuple>()?;
    let mut pending = modules.iter().map(Code::cast).collect::<PyResult<Vec<_>>>()?;

    // A method that the edit added is compiled outside its class, so match it by its bare name.
    let qualified_name = function.getattr(intern!(py, "__qualname__"))?.to_string();
    let (mut exact, mut namesakes) = (Vec::new(), Vec::new());
    while let Some(other) = pending.pop() {
        pending.extend(other.children());
        if other.name().to_string_lossy() == code.name().to_string_lossy()
            && strings(&other) == strings(code)
            && is_same_code(other.object(), code.object())?
        {
            let is_exact = other.qualified_name().to_string_lossy() == qualified_name;
            if is_exact { &mut exact } else { &mut namesakes }.push(other.first_line());
        }
    }
    let (([line], _) | ([], [line])) = (exact.as_slice(), namesakes.as_slice()) else { return Ok(None) };
    let text = &document.text;
    let Some(block) = text.block_at(*line).filter(|_| code.name().to_string_lossy() != "<lambda>") else {
        return Ok(None);
    };
    let header = text.as_str().get(block.header()).unwrap_or_default();
    Ok((!has_other_defaults(function, header)?).then(|| text.cut_block(&block)))
}

/// The names of the variables, and the first constant if it is a string. That is where a docstring is, which
/// the canonical form leaves out.
fn strings(code: &Code<'_>) -> Vec<String> {
    let all = code.constants().iter().take(1).chain(code.variables());
    all.filter_map(|it| Some(it.cast::<PyString>().ok()?.to_string_lossy().into_owned())).collect()
}
