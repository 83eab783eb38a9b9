//! The layout of a NumPy item. Some of its bytes hold nothing, and are left as the allocator gave them.
//!
//! ```python
//! numpy.dtype([("cut", "f8"), ("left", "u1")], align=True)  # 9 bytes of data, then 7 of padding
//! ```

use std::borrow::Cow;
use std::ffi::c_long;
use std::ops::Range;

use livescope_runtime::class;
use pyo3::prelude::*;

use crate::Object;

/// The x87 `long double` has 10 bytes, and is stored in 12 or 16.
const LONG_DOUBLE_BYTES: Option<usize> =
    if cfg!(any(target_arch = "x86", target_arch = "x86_64")) { Some(10) } else { None };

/// Whether the class's instances have a `dtype` that may leave gaps.
pub fn may_have_padding(module: &str, name: &str) -> bool {
    matches!((module, name), ("numpy", "ndarray" | "void" | "longdouble" | "clongdouble"))
}

/// For each byte of an item, `0xff` if it is data and zero if not. `None` if all are data, or are not numbers.
pub fn data_mask(dtype: &Object<'_>) -> PyResult<Option<Vec<u8>>> {
    if !matches!(dtype.getattr("char")?.extract()?, 'V' | 'g' | 'G')
        || dtype.getattr("hasobject")?.is_truthy()?
    {
        return Ok(None);
    }
    let mut mask = vec![0; dtype.getattr("itemsize")?.extract()?];
    let mut mark = |range: Range<usize>| mask.get_mut(range).into_iter().for_each(|bytes| bytes.fill(0xff));
    let mut waiting = vec![(dtype.clone(), 0)];
    while let Some((dtype, start)) = waiting.pop() {
        dtype.py().check_signals()?;
        let size: usize = dtype.getattr("itemsize")?.extract()?;
        let (fields, element) = (dtype.getattr("fields")?, dtype.getattr("base")?);
        let code: char = element.getattr("char")?.extract()?;
        let is_long_double = matches!(code, 'g' | 'G') && element.getattr("isnative")?.is_truthy()?;
        let element_size = element.getattr("itemsize")?.extract::<usize>()?.max(1);
        if !fields.is_none() {
            for field in fields.call_method0("values")?.try_iter()? {
                let field = field?;
                waiting.push((field.get_item(0)?, start + field.get_item(1)?.extract::<usize>()?));
            }
        } else if code == 'V' && !element.is(&dtype) {
            waiting.extend((start..start + size).step_by(element_size).map(|at| (element.clone(), at)));
        } else if let Some(used) = LONG_DOUBLE_BYTES.filter(|_| is_long_double) {
            let stored = if code == 'G' { element_size / 2 } else { element_size };
            (start..start + size).step_by(stored.max(1)).for_each(|at| mark(at..at + used.min(stored)));
        } else {
            mark(start..start + size);
        }
    }
    Ok(mask.contains(&0).then_some(mask))
}

/// NumPy has two codes for a 64-bit integer where C has two types for it, and a pickle always gives back `l`.
pub fn format_after_pickling<'a>(array: &Object<'_>, format: &'a [u8]) -> Cow<'a, [u8]> {
    // With a byte order in front, `l` has four bytes.
    let may_differ = size_of::<c_long>() == 8
        && format.iter().any(|code| b"qQ".contains(code))
        && !format.iter().any(|code| b"<>=!".contains(code));
    if !may_differ || class::module_name(&class::native_base(&array.get_type())) != "numpy" {
        return Cow::Borrowed(format);
    }
    let (mut format, mut is_in_name) = (format.to_vec(), false);
    for code in &mut format {
        match *code {
            b':' => is_in_name = !is_in_name,
            b'q' if !is_in_name => *code = b'l',
            b'Q' if !is_in_name => *code = b'L',
            _ => {}
        }
    }
    Cow::Owned(format)
}
