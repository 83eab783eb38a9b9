//! The closure of a rebuilt function.

use ahash::AHashMap;
use livescope_runtime::code::Code;
use livescope_runtime::function;
use livescope_syntax::{Tree, mangle};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyMapping, PyString, PyTuple};

use super::failure::Failure;

/// The closure variables that are available to the new code.
#[derive(Default)]
pub(super) struct Cells<'py> {
    private_class: Option<String>,
    /// Private names are mangled.
    pub names: Vec<String>,
    objects: Vec<Bound<'py, PyAny>>,
    indexes: AHashMap<String, usize>,
}

impl<'py> Cells<'py> {
    pub fn of(
        original: &Bound<'py, PyFunction>,
        code: &Code<'py>,
        names: Option<&Bound<'py, PyMapping>>,
        private_class: Option<String>,
    ) -> PyResult<Self> {
        let mut cells = Self { private_class, ..Self::default() };
        if let Some(closure) = function::closure(original) {
            for (name, cell) in code.free_variables().iter().zip(closure.iter()) {
                cells.set(name.extract()?, cell);
            }
        }
        for item in names.map(|names| names.items()).transpose()?.into_iter().flatten() {
            let (name, value): (Bound<'py, PyAny>, Bound<'py, PyAny>) = item.extract()?;
            if !name.is_instance_of::<PyString>() {
                let class = name.get_type().name()?;
                return Err(PyTypeError::new_err(format!("the keys of `names` must be str, not {class}")));
            }
            cells.set(name.extract()?, new_cell(&value)?);
        }
        Ok(cells)
    }

    /// The closure for code that was compiled with these variables around it.
    pub fn closure_for(&self, code: &Code<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let cell = |name: &Bound<'py, PyAny>| {
            let index = self.indexes.get(&name.to_string());
            index
                .map(|&it| &self.objects[it])
                .ok_or_else(|| PyValueError::new_err(format!("no cell for '{name}'")))
        };
        let cells = code.free_variables().iter().map(cell).collect::<PyResult<Vec<_>>>()?;
        (!cells.is_empty()).then(|| PyTuple::new(code.object().py(), cells)).transpose()
    }

    fn set(&mut self, name: String, cell: Bound<'py, PyAny>) {
        let name = self.private_class.as_ref().and_then(|class| mangle(class, &name)).unwrap_or(name);
        if let Some(&index) = self.indexes.get(&name) {
            self.objects[index] = cell;
        } else {
            self.indexes.insert(name.clone(), self.names.len());
            self.names.push(name);
            self.objects.push(cell);
        }
    }

    /// Adds cells for type parameters that the original body did not use, and so has no cells for.
    pub fn add_type_parameters(
        &mut self,
        original: &Bound<'py, PyFunction>,
        tree: &Tree,
    ) -> PyResult<Result<(), Failure>> {
        for node in tree.children_in(tree.root(), "type_params") {
            let name = tree.identifier(node).map_or("", |name| &tree.symbols()[name]);
            if self.indexes.contains_key(name) {
                continue;
            }
            let has_name =
                |it: &Bound<'py, PyAny>| it.getattr("__name__").and_then(|own| own.eq(name)).unwrap_or(false);
            let Some(parameter) = original.getattr("__type_params__")?.try_iter()?.flatten().find(has_name)
            else {
                let message = format!("the function has no type parameter '{name}'; give it in `names`");
                return Ok(Err(Failure { node, message }));
            };
            self.set(name.into(), new_cell(&parameter)?);
        }
        Ok(Ok(()))
    }
}

fn new_cell<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    value.py().import("types")?.call_method1("CellType", (value,))
}
