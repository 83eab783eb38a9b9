//! Literals as Python objects, and back.

use livescope_runtime::intern;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyComplex, PyFloat, PyInt, PyString};
use rustpython_ast::bigint::BigInt;

use crate::Constant;

impl Constant {
    /// The literal that `value` is, or [`Constant::Other`]. No user code runs.
    pub fn of(value: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = value.py();
        Ok(if let Ok(text) = value.cast_exact::<PyString>() {
            match text.to_str() {
                Ok(text) => Self::from(text),
                Err(_) => {
                    let encoded = text.call_method1(intern!(py, "encode"), ("utf-8", "surrogatepass"))?;
                    Self::Str(encoded.cast::<PyBytes>()?.as_bytes().into())
                }
            }
        } else if value.is_exact_instance_of::<PyInt>() {
            Self::Int(value.extract::<BigInt>()?)
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            Self::Bool(flag.is_true())
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            Self::from(number.value())
        } else if let Ok(number) = value.cast_exact::<PyComplex>() {
            Self::Complex(number.real().to_bits(), number.imag().to_bits())
        } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
            Self::Bytes(bytes.as_bytes().into())
        } else if value.is_none() {
            Self::None
        } else if value.is(py.Ellipsis()) {
            Self::Ellipsis
        } else {
            Self::Other
        })
    }

    /// The value as a Python object.
    pub fn to_object<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(match self {
            Self::None => py.None().into_bound(py),
            Self::Ellipsis => py.Ellipsis().into_bound(py),
            Self::Bool(flag) => PyBool::new(py, *flag).to_owned().into_any(),
            Self::Int(value) => match i64::try_from(value) {
                Ok(small) => PyInt::new(py, small).into_any(),
                Err(_) => value.into_pyobject(py)?.into_any(),
            },
            Self::Float(bits) => PyFloat::new(py, f64::from_bits(*bits)).into_any(),
            Self::Complex(real, imaginary) => {
                PyComplex::from_doubles(py, f64::from_bits(*real), f64::from_bits(*imaginary)).into_any()
            }
            Self::Str(bytes) => match self.as_str() {
                Some(text) => PyString::new(py, text).into_any(),
                None => {
                    PyBytes::new(py, bytes).call_method1(intern!(py, "decode"), ("utf-8", "surrogatepass"))?
                }
            },
            Self::Bytes(bytes) => PyBytes::new(py, bytes).into_any(),
            Self::Other => return Err(PyValueError::new_err("this constant is not a literal")),
        })
    }
}
