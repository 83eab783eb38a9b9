//! The keys under which the passes store their results.

use livescope_runtime::Once;
use pyo3::prelude::*;

/// Members of the enums that `livescope.anno` declares.
pub struct Keys {
    pub qual_name: Py<PyAny>,
    pub is_local: Py<PyAny>,
    pub is_parameter: Py<PyAny>,
    pub is_modified: Py<PyAny>,
    pub scope: Py<PyAny>,
    pub args_scope: Py<PyAny>,
    pub cond_scope: Py<PyAny>,
    pub iterate_scope: Py<PyAny>,
    pub body_scope: Py<PyAny>,
    pub orelse_scope: Py<PyAny>,
    pub args_and_body_scope: Py<PyAny>,
}

impl Keys {
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static KEYS: Once<Keys> = Once::new();
        if let Some(keys) = KEYS.get(py) {
            return Ok(keys);
        }
        // An import runs arbitrary code and takes locks, so it stays outside the cell's own lock.
        let module = py.import("livescope.anno")?;
        let key = |family, member| module.getattr(family)?.getattr(member).map(Bound::unbind);
        let keys = Self {
            qual_name: key("Basic", "QN")?,
            is_local: key("NodeAnno", "IS_LOCAL")?,
            is_parameter: key("NodeAnno", "IS_PARAM")?,
            is_modified: key("NodeAnno", "IS_MODIFIED_SINCE_ENTRY")?,
            scope: key("Static", "SCOPE")?,
            args_scope: key("NodeAnno", "ARGS_SCOPE")?,
            cond_scope: key("NodeAnno", "COND_SCOPE")?,
            iterate_scope: key("NodeAnno", "ITERATE_SCOPE")?,
            body_scope: key("NodeAnno", "BODY_SCOPE")?,
            orelse_scope: key("NodeAnno", "ORELSE_SCOPE")?,
            args_and_body_scope: key("NodeAnno", "ARGS_AND_BODY_SCOPE")?,
        };
        Ok(KEYS.get_or_init(py, || keys))
    }
}
