//! Which bytes of a NumPy item hold nothing. They are left as the allocator gave them.
//!
//! ```python
//! numpy.dtype([("cut", "f8"), ("left", "u1")], align=True)  # 9 bytes of data, then 7 of padding
//! ```

use std::ops::Range;

use pyo3::prelude::*;

use crate::cpython::walk::Object;

/// The x87 `long double` has 10 bytes, and is stored in 12 or 16.
const LONG_DOUBLE_BYTES: Option<usize> =
    if cfg!(any(target_arch = "x86", target_arch = "x86_64")) { Some(10) } else { None };

/// Whether the class's instances have a `dtype` that may leave gaps.
pub(crate) fn may_have_padding(module: &str, name: &str) -> bool {
    matches!((module, name), ("numpy", "ndarray" | "void" | "longdouble" | "clongdouble"))
}

/// For each byte of an item, `0xff` if it is data and zero if not. `None` if all are data, or are not numbers.
pub(crate) fn data_mask(dtype: &Object<'_>) -> PyResult<Option<Vec<u8>>> {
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
