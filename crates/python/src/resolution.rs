//! `livescope.resolve` and its result.

use std::sync::OnceLock;

use livescope::live_values::cpython::{self as live, Options};
use livescope::source::annotate::Label;
use livescope::source::cpython::span_of;
use livescope::syntax::Position;
use livescope_runtime::{enter, function};
use pyo3::exceptions::{PyKeyError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyList, PyMapping, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use crate::qual_names::name_or_text;
use crate::reference::{PyReference, Shared};
use crate::tree::{Resolved, annotated_tree};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyResolution>()?;
    module.add_class::<PyReference>()?;
    module.add_function(wrap_pyfunction!(crate::rebuild::rebuild, module)?)?;
    module.add_function(wrap_pyfunction!(resolve, module)?)
}

/// Finds what every name in a function refers to right now.
///
/// `args` and `arg_types` give values and classes to parameters, and `literals` replaces names from
/// outside. `evaluate` says what user code may run: "none", "getattr" or "all". With `unwrap`, the
/// innermost function under any decorators is the one resolved.
#[pyfunction]
#[pyo3(signature = (r#fn, *, args=None, arg_types=None, literals=None, evaluate="getattr", unwrap=true))]
fn resolve<'py>(
    r#fn: &Bound<'py, PyAny>,
    args: Option<Bound<'py, PyMapping>>,
    arg_types: Option<Bound<'py, PyMapping>>,
    literals: Option<Bound<'py, PyMapping>>,
    evaluate: &str,
    unwrap: bool,
) -> PyResult<PyResolution> {
    enter()?;
    let mut options = Options::default();
    options.evaluate = evaluate.parse().map_err(|error| PyValueError::new_err(format!("{error}")))?;
    (options.args, options.arg_types, options.literals, options.unwrap) = (args, arg_types, literals, unwrap);
    let shared = Py::new(r#fn.py(), Shared::new(live::resolve(r#fn, &options)?))?;
    Ok(PyResolution { shared, references: OnceLock::new() })
}

/// The names of one function, with the values that they had when it was resolved.
#[pyclass(name = "Resolution", module = "livescope", frozen, mapping)]
pub struct PyResolution {
    shared: Py<Shared>,
    references: OnceLock<Py<PyTuple>>,
}

impl Resolved for PyResolution {
    fn inner(&self) -> &live::Resolution {
        self.shared.get().resolution()
    }

    /// The `Reference` objects, made when they are first asked for.
    fn reference_objects<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyTuple>> {
        if let Some(made) = self.references.get() {
            return Ok(made.bind(py));
        }
        let mut objects = Vec::with_capacity(self.inner().analysis().reads().iter().len());
        for reference in self.inner().references() {
            objects.push(Bound::new(py, PyReference::new(self.shared.clone_ref(py), reference.id()))?);
        }
        let made = PyTuple::new(py, objects)?.unbind();
        Ok(self.references.get_or_init(|| made).bind(py))
    }
}

impl PyResolution {
    fn value_of(&self, name: &Bound<'_, PyAny>) -> PyResult<Option<&Py<PyAny>>> {
        let py = name.py();
        match name_or_text(name) {
            Ok(name) => Ok(self.inner().get(&name)),
            // A string that is not a valid name matches no read.
            Err(error) if name.is_instance_of::<PyString>() || error.is_instance_of::<PyTypeError>(py) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

#[pymethods]
impl PyResolution {
    /// One reference for each read in the body, in source order.
    #[getter]
    fn references<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        Ok(self.reference_objects(py)?.to_list())
    }

    /// The plain function that was analysed.
    #[getter]
    fn function<'py>(&self, py: Python<'py>) -> Bound<'py, PyFunction> {
        self.inner().function(py).clone()
    }

    /// False if the references came from the bytecode.
    #[getter]
    fn has_source(&self) -> bool {
        self.inner().analysis().tree().is_some()
    }

    /// The function's text, as in its file.
    #[getter]
    fn source(&self, py: Python<'_>) -> PyResult<&str> {
        Ok(self.inner().analysis().definition(py)?.text())
    }

    /// A fresh `ast` tree of the function, with the annotations of every pass.
    #[getter]
    fn tree<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        enter()?;
        annotated_tree(this)
    }

    /// Returns the user's text with file, line and a label under each node or reference.
    fn annotate(&self, py: Python<'_>, labels: &Bound<'_, PyMapping>) -> PyResult<String> {
        enter()?;
        let (inner, mut placed) = (self.inner(), Vec::new());
        for item in labels.items()? {
            let (target, text): (Bound<'_, PyAny>, Bound<'_, PyString>) = item.extract()?;
            let span = match target.cast::<PyReference>().map(Bound::get) {
                Ok(reference) if reference.file(py)?.as_any().ne(inner.file(py)?)? => {
                    return Err(PyValueError::new_err(format!("{} is of another file", target.repr()?)));
                }
                Ok(reference) => Some(reference.inner().position()..reference.inner().end()),
                Err(_) => span_of(&target)?,
            };
            let start = Position { line: function::code(inner.function(py))?.first_line(), column: 0 };
            placed.push(Label::new(span.unwrap_or(start..start), text.to_string_lossy()));
        }
        inner.annotate(py, placed)
    }

    fn __getitem__(&self, name: &Bound<'_, PyAny>) -> PyResult<&Py<PyAny>> {
        self.value_of(name)?.ok_or_else(|| PyKeyError::new_err((name.clone().unbind(),)))
    }

    fn __contains__(&self, name: &Bound<'_, PyAny>) -> PyResult<bool> {
        Ok(self.value_of(name)?.is_some())
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let inner = self.inner();
        let resolved = inner.references().filter(|reference| reference.value().is_some()).count();
        let (name, total) = (inner.function(py).getattr("__qualname__")?, inner.references().count());
        let origin = if self.has_source() { "" } else { ", from bytecode" };
        Ok(format!("<Resolution of {name}: {resolved} of {total} references resolved{origin}>"))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.shared)?;
        visit.call(self.references.get())
    }
}
