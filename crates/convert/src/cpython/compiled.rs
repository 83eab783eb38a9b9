//! The conversion of one code object, which all functions with that code share.

use std::collections::BTreeMap;
use std::sync::Arc;

use livescope_anno::NodeId;
use livescope_cache::cpython::WeakMap;
use livescope_runtime::code::Code;
use livescope_runtime::{Lock, Once, function, intern};
use livescope_source::cpython::{compile_definition, file_of, parse_function, with_code};
use livescope_syntax::text::Definition;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction, PyTuple, PyType};

use super::condition::Condition;
use super::{Backend, Object, Runtime};
use crate::Program;

/// By the original code object, which no value refers to.
static BY_CODE: WeakMap<Arc<Compiled>> = WeakMap::new();

pub(super) struct Compiled {
    pub program: Program,
    pub file: String,
    pub written: Option<Definition>,
    code: Py<PyAny>,
    /// For each free variable of `code`, its index in the original's closure; `None` for the runtime.
    closure: Vec<Option<usize>>,
    pieces: Lock<BTreeMap<NodeId, Arc<Py<PyAny>>>>,
    /// The variables of each original code object, by its first line. Converted code has them in another order.
    pub variable_orders: Vec<(u32, Vec<String>)>,
}

impl Compiled {
    pub fn of(function: &Bound<'_, PyFunction>) -> PyResult<Arc<Self>> {
        let original = function::code(function)?;
        if let Some(known) = BY_CODE.get(original.object()) {
            return Ok(known);
        }
        let parsed = parse_function(function)?;
        let mut variables = names(original.free_variables())?;
        let program = Program::new(parsed.tree().clone(), parsed.private_class(), variables.clone());
        let (own_count, written) = (variables.len(), parsed.written().cloned());
        variables.push(program.names.runtime.clone());
        let code = compile_definition(
            program.direct(),
            &original,
            &variables,
            parsed.private_class(),
            written.clone(),
        )?;
        let index_of = |name: &String| variables[..own_count].iter().position(|own| own == name);
        let compiled = Self {
            closure: names(code.free_variables())?.iter().map(index_of).collect(),
            code: code.into_object().into_any().unbind(),
            file: file_of(function)?.to_string_lossy().into_owned(),
            pieces: Lock::default(),
            variable_orders: variable_orders(&program, &original)?,
            program,
            written,
        };
        BY_CODE.insert(original.object(), Arc::new(compiled))
    }

    /// The converted function, with the globals, cells and defaults of `original`.
    pub fn instantiate<'py>(
        self: Arc<Self>,
        original: &Bound<'py, PyFunction>,
        backend: &Bound<'py, Backend>,
        condition: Option<Arc<Condition>>,
    ) -> PyResult<Bound<'py, PyFunction>> {
        let (py, own) = (original.py(), function::closure(original));
        let cell = |index: &Option<usize>| match own.as_ref().zip(*index) {
            Some((own, index)) => own.get_item(index),
            None => new_cell(Runtime::new(self.clone(), backend, condition.clone())?.as_any()),
        };
        let cells = self.closure.iter().map(cell).collect::<PyResult<Vec<_>>>()?;
        with_code(
            original,
            self.code.bind(py),
            (!cells.is_empty()).then(|| PyTuple::new(py, cells)).transpose()?,
        )
    }

    /// The code of a piece.
    pub fn piece<'py>(&self, py: Python<'py>, node: NodeId) -> PyResult<Code<'py>> {
        if let Some(known) = self.pieces.with(py, |pieces| pieces.get(&node).cloned()) {
            return Code::cast(known.bind(py).clone());
        }
        let (program, model) = (&self.program, Code::cast(self.code.bind(py).clone())?);
        let (piece, class) = (program.piece(node), program.private_class_at(node));
        let code = compile_definition(piece.tree, &model, &piece.variables, class, self.written.clone())?;
        // Tracebacks show this name.
        let name = PyDict::new(py);
        name.set_item("co_name", program.identifier(program.function_at(node)).unwrap_or("<lambda>"))?;
        let code = code.object().call_method(intern!(py, "replace"), (), Some(&name))?;
        let shared = Arc::new(code.clone().unbind());
        drop(self.pieces.with(py, |pieces| pieces.insert(node, shared)));
        Code::cast(code)
    }
}

pub(super) fn new_cell<'py>(value: &Object<'py>) -> PyResult<Object<'py>> {
    static CELL: Once<Py<PyType>> = Once::new();
    CELL.import(value.py(), "types", "CellType")?.call1((value,))
}

fn names(objects: &[Object<'_>]) -> PyResult<Vec<String>> {
    objects.iter().map(|name| name.extract()).collect()
}

fn variable_orders(program: &Program, original: &Code<'_>) -> PyResult<Vec<(u32, Vec<String>)>> {
    let is_needed = ["locals", "vars"].iter().any(|name| program.tree.symbols().find(name).is_some());
    let (mut pending, mut orders) = (Vec::from_iter(is_needed.then(|| original.clone())), Vec::new());
    while let Some(code) = pending.pop() {
        orders.push((code.first_line(), names(code.variables())?));
        pending.extend(code.children());
    }
    Ok(orders)
}
