//! Numbers, text and the singletons.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBool, PyBytes, PyComplex, PyEllipsis, PyFloat, PyInt, PyString};

use livescope_digest::{Encoder, Tag};

/// Anything longer is a node of its own, so that it is hashed once however often it is met.
const MAX_INLINE_LEN: usize = 256;

const PIECE: usize = 1 << 24;

pub(crate) fn is_scalar(value: &Bound<'_, PyAny>) -> bool {
    value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyString>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_none()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyBytes>()
        || value.is_exact_instance_of::<PyComplex>()
        || value.is_exact_instance_of::<PyEllipsis>()
}

pub(crate) fn is_small(value: &Bound<'_, PyAny>) -> bool {
    if value.is_exact_instance_of::<PyInt>() {
        value.extract::<i64>().is_ok()
    } else if value.is_exact_instance_of::<PyString>() || value.is_exact_instance_of::<PyBytes>() {
        value.len().is_ok_and(|length| length <= MAX_INLINE_LEN)
    } else {
        is_scalar(value)
    }
}

/// Writes a scalar, or the scalar that an instance of a subclass is. No method of the subclass runs.
pub(crate) fn write(value: &Bound<'_, PyAny>, out: &mut Encoder) -> PyResult<()> {
    let py = value.py();
    if let Ok(flag) = value.cast::<PyBool>() {
        out.field(Tag::Bool, &[u8::from(flag.is_true())]);
    } else if value.is_instance_of::<PyInt>() {
        if let Ok(small) = value.extract::<i64>() {
            out.field(Tag::Int, &small.to_le_bytes());
        } else {
            let int = py.get_type::<PyInt>();
            let length = int.call_method1("bit_length", (value,))?.extract::<usize>()? / 8 + 1;
            let signed = [("signed", true)].into_py_dict(py)?;
            out.field(
                Tag::LargeInt,
                int.call_method("to_bytes", (value, length, "little"), Some(&signed))?.extract()?,
            );
        }
    } else if let Ok(text) = value.cast::<PyString>() {
        match text.to_str() {
            Ok(text) => in_pieces(py, Tag::Text, text.as_bytes(), out)?,
            Err(_) => {
                let bytes =
                    py.get_type::<PyString>().call_method1("encode", (text, "utf-8", "surrogatepass"))?;
                out.field(Tag::Text, bytes.extract()?);
            }
        }
    } else if let Ok(float) = value.cast::<PyFloat>() {
        out.field(Tag::Float, &float.value().to_le_bytes());
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        in_pieces(py, Tag::Bytes, bytes.as_bytes(), out)?;
    } else if let Ok(complex) = value.cast::<PyComplex>() {
        out.field(Tag::Complex, [complex.real().to_le_bytes(), complex.imag().to_le_bytes()].as_flattened());
    } else {
        out.field(if value.is_none() { Tag::None } else { Tag::Ellipsis }, &[]);
    }
    Ok(())
}

/// One field, with a look for signals between its pieces.
fn in_pieces(py: Python<'_>, tag: Tag, content: &[u8], out: &mut Encoder) -> PyResult<()> {
    out.open(tag, content.len());
    for piece in content.chunks(PIECE) {
        out.content(piece);
        if piece.len() == PIECE {
            py.check_signals()?;
        }
    }
    Ok(())
}
