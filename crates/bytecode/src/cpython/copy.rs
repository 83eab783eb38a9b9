//! Copies a code object into a [`Program`]. It does not recurse, and runs no user code.

use ahash::AHashMap;
use livescope_runtime::intern;
use livescope_syntax::{Constant, Symbol};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCode, PyFrozenSet, PySlice, PyString, PyTuple};

use crate::{Code, Program, Value, ValueId};

/// A copy of a code object.
#[non_exhaustive]
pub struct Copied<'py> {
    /// All but the foreign constants.
    pub program: Program,
    /// The object behind each [`Value::Foreign`].
    pub foreign: Vec<Bound<'py, PyAny>>,
}

/// Copies `code`, which must be a code object, and all that is nested in it.
pub fn copy_code<'py>(code: &Bound<'py, PyAny>) -> PyResult<Copied<'py>> {
    let mut copied = Copied { program: Program::default(), foreign: Vec::new() };
    // Containers may be shared, and a copy for each use could double at every level.
    let mut known = AHashMap::new();
    let mut open = vec![Container::of(code.cast::<PyCode>()?)?.expect("code holds its constants")];
    while let Some(innermost) = open.last_mut() {
        let Some(part) = innermost.parts.as_slice().get(innermost.copied.len()) else {
            let Some(Container { object, copied: parts, .. }) = open.pop() else { break };
            let value = copied.container(&object, parts)?;
            if let Some(outer) = open.last_mut() {
                let id = copied.program.values.push(value);
                known.insert(object.as_ptr(), Some(id));
                outer.copied.push(id);
            }
            continue;
        };
        let value = if let literal = Constant::of(part)?
            && literal != Constant::Other
        {
            Value::Literal(literal)
        } else if let Some(&Some(id)) = known.get(&part.as_ptr()) {
            innermost.copied.push(id);
            continue;
        } else if let Some(inner) = Container::of(part)?
            // C code can make a tuple that holds itself. Inside itself it counts as foreign.
            && known.insert(part.as_ptr(), None).is_none()
        {
            open.push(inner);
            continue;
        } else {
            copied.foreign.push(part.clone());
            Value::Foreign(copied.foreign.len() - 1)
        };
        innermost.copied.push(copied.program.values.push(value));
    }
    Ok(copied)
}

/// A constant that holds others, while those are being copied.
struct Container<'py> {
    object: Bound<'py, PyAny>,
    parts: Bound<'py, PyTuple>,
    copied: Vec<ValueId>,
}

impl<'py> Container<'py> {
    fn of(object: &Bound<'py, PyAny>) -> PyResult<Option<Self>> {
        let py = object.py();
        let parts = if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            tuple.clone()
        } else if object.is_exact_instance_of::<PyCode>() {
            object.getattr(intern!(py, "co_consts"))?.cast_into()?
        } else if let Ok(set) = object.cast_exact::<PyFrozenSet>() {
            PyTuple::new(py, set)?
        } else if object.is_exact_instance_of::<PySlice>() {
            PyTuple::new(py, [object.getattr("start")?, object.getattr("stop")?, object.getattr("step")?])?
        } else {
            return Ok(None);
        };
        Ok(Some(Self { object: object.clone(), copied: Vec::with_capacity(parts.len()), parts }))
    }
}

/// The instructions and positions of a code object.
pub(super) fn instructions_of(code: &Bound<'_, PyAny>) -> PyResult<Code> {
    let py = code.py();
    let bytes = |name| PyResult::Ok(code.getattr(name)?.cast::<PyBytes>()?.as_bytes().to_vec());
    Ok(Code {
        bytes: bytes(intern!(py, "co_code"))?,
        exception_table: bytes(intern!(py, "co_exceptiontable"))?,
        line_table: bytes(intern!(py, "co_linetable"))?,
        first_line: code.getattr(intern!(py, "co_firstlineno"))?.extract().unwrap_or(0),
        ..Code::default()
    })
}

impl Copied<'_> {
    fn container(&mut self, object: &Bound<'_, PyAny>, parts: Vec<ValueId>) -> PyResult<Value> {
        Ok(if object.is_exact_instance_of::<PyCode>() {
            let code = self.code(object, parts)?;
            Value::Code(self.program.codes.push(code))
        } else if object.is_exact_instance_of::<PyTuple>() {
            Value::Tuple(parts)
        } else if object.is_exact_instance_of::<PySlice>() {
            Value::Slice(parts)
        } else {
            Value::FrozenSet(parts)
        })
    }

    fn code(&mut self, code: &Bound<'_, PyAny>, constants: Vec<ValueId>) -> PyResult<Code> {
        let py = code.py();
        let number = |name| code.getattr(name)?.extract::<u32>();
        let mut names = |field| -> PyResult<Vec<Symbol>> {
            let tuple = code.getattr(field)?.cast_into::<PyTuple>()?;
            tuple.as_slice().iter().map(|name| self.symbol(name)).collect()
        };
        let mut variables = names(intern!(py, "co_varnames"))?;
        let mut cell_names = names(intern!(py, "co_cellvars"))?.into_iter().peekable();
        // Both are in the order of the slots, and a variable that is in both has one slot.
        let mut cells: Vec<_> =
            (0..variables.len()).filter(|&slot| cell_names.next_if_eq(&variables[slot]).is_some()).collect();
        cells.extend(variables.len()..variables.len() + cell_names.len());
        variables.extend(cell_names);
        let free = names(intern!(py, "co_freevars"))?;
        variables.extend(&free);
        Ok(Code {
            names: names(intern!(py, "co_names"))?,
            name: Some(self.symbol(&code.getattr(intern!(py, "co_name"))?)?),
            flags: number(intern!(py, "co_flags"))?,
            argument_counts: [
                number(intern!(py, "co_argcount"))?,
                number(intern!(py, "co_posonlyargcount"))?,
                number(intern!(py, "co_kwonlyargcount"))?,
            ],
            constants,
            variables,
            cells,
            free_count: free.len(),
            ..instructions_of(code)?
        })
    }

    fn symbol(&mut self, name: &Bound<'_, PyAny>) -> PyResult<Symbol> {
        Ok(match name.cast::<PyString>()?.to_str() {
            Ok(text) => self.program.symbols.intern(text),
            Err(_) => {
                self.program.has_escaped_names = true;
                let escaped = name.py().get_type::<PyString>().call_method1("__repr__", (name,))?;
                self.program.symbols.intern(escaped.extract()?)
            }
        })
    }
}
