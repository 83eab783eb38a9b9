//! The `Block` class.

use pyo3::prelude::*;
use pyo3::types::PyFrozenSet;

/// The function's own variables at an `if`, a loop, a `try`, a `with` or a `match`. It never changes.
// The sets hold only names and strings, so the collector need not see them.
#[pyclass(name = "Block", frozen, get_all, module = "livescope.flow")]
pub struct PyBlock {
    /// Code written inside may read the value that it had on entry.
    pub inputs: Py<PyFrozenSet>,
    /// Stored or deleted inside, and live afterwards.
    pub outputs: Py<PyFrozenSet>,
    /// Of a loop: stored inside, and a later iteration or the `else` block may read that value.
    pub carried: Py<PyFrozenSet>,
    /// The outputs and carried variables that may be unbound on entry.
    pub maybe_unbound: Py<PyFrozenSet>,
    /// Variables through which an attribute or item is stored or deleted inside.
    pub mutated: Py<PyFrozenSet>,
    /// Which of "break", "continue", "return", "raise" and "yield" are written inside and leave it.
    pub exits: Py<PyFrozenSet>,
}

#[pymethods]
impl PyBlock {
    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let sets = [
            ("inputs", &self.inputs),
            ("outputs", &self.outputs),
            ("carried", &self.carried),
            ("maybe_unbound", &self.maybe_unbound),
            ("mutated", &self.mutated),
            ("exits", &self.exits),
        ];
        let parts = sets.map(|(title, set)| {
            let mut members: Vec<_> = set.bind(py).iter().map(|member| member.to_string()).collect();
            members.sort_unstable();
            format!("{title}={{{}}}", members.join(", "))
        });
        Ok(format!("Block({})", parts.join(", ")))
    }

    fn __copy__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __deepcopy__<'py>(this: Bound<'py, Self>, _memo: &Bound<'py, PyAny>) -> Bound<'py, Self> {
        this
    }
}
