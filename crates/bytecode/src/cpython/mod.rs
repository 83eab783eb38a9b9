//! Live code objects.

mod copy;
mod instruction_set;

use livescope_runtime::code::Code;
use pyo3::prelude::*;

pub use self::copy::{Copied, copy_code};
pub use self::instruction_set::instruction_set;
use crate::{Decoded, Span};

/// The digest of a code object's canonical form: see [`Decoded::digest`].
pub fn code_digest(code: &Bound<'_, PyAny>) -> PyResult<[u8; 32]> {
    Ok(Decoded::new(&copy_code(code)?.program, instruction_set(code.py())?).digest())
}

/// Whether two code objects have the same canonical form, and identical foreign constants.
pub fn is_same_code<'py>(one: &Bound<'py, PyAny>, other: &Bound<'py, PyAny>) -> PyResult<bool> {
    let (set, one, other) = (instruction_set(one.py())?, copy_code(one)?, copy_code(other)?);
    Ok(one.foreign.iter().map(Bound::as_ptr).eq(other.foreign.iter().map(Bound::as_ptr))
        && Decoded::new(&one.program, set).digest() == Decoded::new(&other.program, set).digest())
}

/// The spans of a code object's own instructions: see [`Code::spans`](crate::Code::spans).
pub fn positions(code: &Bound<'_, PyAny>) -> PyResult<Vec<Span>> {
    Ok(copy::instructions_of(&Code::cast(code.clone())?)?.spans(instruction_set(code.py())?).collect())
}
