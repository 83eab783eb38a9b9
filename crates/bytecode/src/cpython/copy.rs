//! Copies a code object into a [`Program`]. It does not recurse, and runs no user code.

use ahash::AHashMap;
use livescope_anno::Table;
use livescope_runtime::code::{CELL, Code as LiveCode};
use livescope_runtime::intern;
use livescope_syntax::{Constant, Symbol, Symbols};
use pyo3::prelude::*;
use pyo3::types::{PyCode, PyFrozenSet, PySlice, PyString, PyTuple};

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
    let outermost = LiveCode::cast(code.clone())?;
    let program = Program {
        symbols: Symbols::with_capacity(outermost.names().len() + outermost.variables().len() + 1),
        values: Table::with_capacity(outermost.constants().len()),
        ..Program::default()
    };
    let mut copied = Copied { program, foreign: Vec::new() };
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
            // C code can make a tuple that contains itself. The inner reference is treated as a foreign constant.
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
pub(super) fn instructions_of(code: &LiveCode<'_>) -> PyResult<Code> {
    Ok(Code {
        bytes: code.bytecode()?.as_bytes().to_vec(),
        exception_table: code.exception_table().to_vec(),
        line_table: code.line_table().to_vec(),
        first_line: code.first_line(),
        ..Code::default()
    })
}

impl Copied<'_> {
    fn container(&mut self, object: &Bound<'_, PyAny>, parts: Vec<ValueId>) -> PyResult<Value> {
        Ok(if object.is_exact_instance_of::<PyCode>() {
            let code = self.code(&LiveCode::cast(object.clone())?, parts)?;
            Value::Code(self.program.codes.push(code))
        } else if object.is_exact_instance_of::<PyTuple>() {
            Value::Tuple(parts)
        } else if object.is_exact_instance_of::<PySlice>() {
            Value::Slice(parts)
        } else {
            Value::FrozenSet(parts)
        })
    }

    fn code(&mut self, code: &LiveCode<'_>, constants: Vec<ValueId>) -> PyResult<Code> {
        let parameters = code.parameters();
        let counts = [parameters.positional.len(), parameters.positional_only, parameters.keyword_only.len()];
        let kinds = code.variable_kinds().iter().enumerate();
        Ok(Code {
            name: Some(self.symbol(&code.name())?),
            flags: code.flags().cast_unsigned(),
            argument_counts: counts.map(|count| count as u32),
            constants,
            names: self.symbols(code.names())?,
            variables: self.symbols(code.variables())?,
            cells: kinds.filter_map(|(slot, kind)| (kind & CELL != 0).then_some(slot)).collect(),
            free_count: code.free_variables().len(),
            ..instructions_of(code)?
        })
    }

    fn symbols(&mut self, names: &[Bound<'_, PyAny>]) -> PyResult<Vec<Symbol>> {
        let mut symbols = Vec::with_capacity(names.len());
        names.iter().try_for_each(|name| self.symbol(name).map(|symbol| symbols.push(symbol)))?;
        Ok(symbols)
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
