//! The keys under which the passes store their results.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// Members of the enums that `livescope.anno` declares.
pub struct Keys {
    pub qual_name: Py<PyAny>,
}

impl Keys {
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static KEYS: PyOnceLock<Keys> = PyOnceLock::new();
        KEYS.get_or_try_init(py, || {
            let module = py.import("livescope.anno")?;
            let key = |family, member| module.getattr(family)?.getattr(member).map(Bound::unbind);
            Ok(Self { qual_name: key("Basic", "QN")? })
        })
    }
}
