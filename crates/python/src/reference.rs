//! `livescope.Reference`

use livescope::activity::ReadId;
use livescope::live_values::cpython as live;
use pyo3::exceptions::PyLookupError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use crate::qual_names::PyQualName;

/// What a `Resolution` and its references both point to, so that they form no cycle.
#[pyclass(module = "livescope._native.resolution", frozen)]
pub struct Shared(Option<live::Resolution>);

impl Shared {
    pub fn new(resolution: live::Resolution) -> Self {
        Self(Some(resolution))
    }

    pub fn resolution(&self) -> &live::Resolution {
        self.0.as_ref().expect("it is taken only on drop")
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let mut free = || self.0 = None;
        // A value may be another resolution, and so on, so freeing can recurse deeply. From 3.14 on, CPython limits
        // that itself.
        if cfg!(Py_3_14) { free() } else { livescope::syntax::limits::deeper(free) }
    }
}

#[pymethods]
impl Shared {
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|resolution| resolution.traverse(&visit))
    }
}

/// One read of a qualified name, with its value or the reason for having none.
#[pyclass(name = "Reference", module = "livescope", frozen)]
pub struct PyReference {
    shared: Py<Shared>,
    id: ReadId,
}

impl PyReference {
    pub fn new(shared: Py<Shared>, id: ReadId) -> Self {
        Self { shared, id }
    }

    pub fn inner(&self) -> live::Reference<'_> {
        self.shared.get().resolution().reference(self.id)
    }
}

#[pymethods]
impl PyReference {
    /// The name, as written.
    #[getter]
    fn name(&self) -> PyQualName {
        self.inner().name().into()
    }

    /// The file that it is written in.
    #[getter]
    pub fn file<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        self.shared.get().resolution().file(py)
    }

    /// The line in the file, from 1.
    #[getter]
    fn line(&self) -> u32 {
        self.inner().position().line
    }

    /// The column, in UTF-8 bytes from 0.
    #[getter]
    fn column(&self) -> u32 {
        self.inner().position().column
    }

    /// The line on which it ends.
    #[getter]
    fn end_line(&self) -> u32 {
        self.inner().end().line
    }

    /// The column just after it, in UTF-8 bytes from 0.
    #[getter]
    fn end_column(&self) -> u32 {
        self.inner().end().column
    }

    /// What the root is: "global", "builtin", "closure", "literal", "parameter" or "local".
    #[getter]
    fn kind(&self) -> &'static str {
        self.inner().kind().as_str()
    }

    /// Whether the value is known.
    #[getter]
    fn resolved(&self) -> bool {
        self.inner().value().is_some()
    }

    /// The live object. Raises `LookupError` if it is not known.
    #[getter]
    fn value(&self) -> PyResult<&Py<PyAny>> {
        let inner = self.inner();
        let message = || format!("{} has no value: {}", inner.name(), self.reason().unwrap_or_default());
        inner.value().ok_or_else(|| PyLookupError::new_err(message()))
    }

    /// Whether the value was found on the root's class, not on the object.
    #[getter]
    fn via_type(&self) -> bool {
        self.inner().via_type()
    }

    /// The fully qualified name, such as `("numpy", "linalg")`; None if unresolved.
    #[getter]
    fn fqn<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.inner().fqn(py)?.map(|parts| PyTuple::new(py, parts)).transpose()
    }

    /// Why there is no value, or None.
    #[getter]
    fn reason(&self) -> Option<&'static str> {
        self.inner().reason().map(|reason| reason.as_str())
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let ending = match self.inner().value() {
            Some(value) => format!("of type {}", value.bind(py).get_type().name()?),
            None => format!("unresolved: {}", self.reason().unwrap_or_default()),
        };
        Ok(format!(
            "<Reference {} at {}:{}, {}, {ending}>",
            self.inner().name(),
            self.line(),
            self.column(),
            self.kind()
        ))
    }

    /// The values are live objects, which a copy of an annotated tree shares.
    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(this: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        this
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.shared)
    }
}
