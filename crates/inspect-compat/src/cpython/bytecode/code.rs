//! The parts of a code object that its instructions refer to.

use livescope_runtime::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCode, PyString, PyTuple};

use super::instructions::Instructions;
use super::opcodes::Op;

pub(crate) struct Code<'py> {
    pub object: Bound<'py, PyCode>,
    pub first_line: u32,
    pub constants: Bound<'py, PyTuple>,
    pub names: Bound<'py, PyTuple>,
    /// Parameters, then plain locals.
    pub locals: Bound<'py, PyTuple>,
    bytes: Bound<'py, PyBytes>,
    line_table: Bound<'py, PyBytes>,
    ops: &'static [Op; 256],
}

impl<'py> Code<'py> {
    pub fn of(object: &Bound<'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        Ok(Self {
            object: object.cast::<PyCode>()?.clone(),
            first_line: object.getattr(intern!(py, "co_firstlineno"))?.extract().unwrap_or(0),
            constants: object.getattr(intern!(py, "co_consts"))?.cast_into()?,
            names: object.getattr(intern!(py, "co_names"))?.cast_into()?,
            locals: object.getattr(intern!(py, "co_varnames"))?.cast_into()?,
            bytes: object.getattr(intern!(py, "co_code"))?.cast_into()?,
            line_table: object.getattr(intern!(py, "co_linetable"))?.cast_into()?,
            ops: Op::table(py)?,
        })
    }

    pub fn instructions(&self) -> Instructions<'_> {
        Instructions::new(self.bytes.as_bytes(), self.line_table.as_bytes(), self.first_line, self.ops)
    }

    pub fn name(&self, index: usize) -> Option<&str> {
        text_at(&self.names, index)
    }

    pub fn local(&self, index: usize) -> Option<&str> {
        text_at(&self.locals, index)
    }

    /// The code objects directly inside this one.
    pub fn children(&self) -> impl Iterator<Item = &Bound<'py, PyAny>> {
        self.constants.as_slice().iter().filter(|constant| constant.is_exact_instance_of::<PyCode>())
    }

    pub fn flags(&self) -> PyResult<i32> {
        self.object.getattr(intern!(self.object.py(), "co_flags"))?.extract()
    }

    pub fn parameter_count(&self) -> PyResult<usize> {
        let py = self.object.py();
        let starred = self.flags()? & (pyo3::ffi::CO_VARARGS | pyo3::ffi::CO_VARKEYWORDS);
        Ok(self.object.getattr(intern!(py, "co_argcount"))?.extract::<usize>()?
            + self.object.getattr(intern!(py, "co_kwonlyargcount"))?.extract::<usize>()?
            + starred.count_ones() as usize)
    }
}

#[inline]
fn text_at<'a>(names: &'a Bound<'_, PyTuple>, index: usize) -> Option<&'a str> {
    names.as_slice().get(index)?.cast::<PyString>().ok()?.to_str().ok()
}
