//! The running interpreter's opcodes.

use livescope_runtime::Once;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::InstructionSet;

/// The instruction set of the running interpreter, from its `opcode` module.
pub fn instruction_set(py: Python<'_>) -> PyResult<&'static InstructionSet> {
    static SET: Once<InstructionSet> = Once::new();
    if let Some(set) = SET.get(py) {
        return Ok(set);
    }
    // Imported outside the once-cell, which an import hook could enter again.
    let module = py.import("opcode")?;
    let caches = module.getattr("_inline_cache_entries")?;
    let mut opcodes = Vec::new();
    for item in module.getattr("opmap")?.call_method0("items")?.try_iter()? {
        let (name, number): (String, usize) = item?.extract()?;
        // Higher numbers are the compiler's pseudo-instructions, which never appear in a code object.
        let Ok(number) = u8::try_from(number) else { continue };
        let count = match caches.is_instance_of::<PyList>() {
            true => caches.get_item(number)?,
            false => caches.call_method1("get", (&name, 0))?,
        };
        opcodes.push((name, number, count.extract()?));
    }
    let opcodes = opcodes.iter().map(|(name, number, caches)| (name.as_str(), *number, *caches));
    let set = InstructionSet::new(py.version_info().minor, opcodes);
    Ok(SET.get_or_init(py, || set))
}
