//! Readers for arrays and tensors. Each hands over the memory itself where it can.

use livescope_runtime::{class, descriptor, intern, module};
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};

use super::{Part, Parts};
use crate::cpython::classes::stored;
use crate::cpython::walk::Object;

/// A NumPy array of dates or objects, which has no buffer. Any other takes the general route.
pub(super) fn unbuffered<'py>(array: &Object<'py>) -> Parts<'py> {
    let (py, ndarray) = (array.py(), class::native_base(&class::of(array)));
    let dtype = class::member(&ndarray, intern!(py, "dtype")).and_then(|it| descriptor::read(&it, array));
    let Some(dtype) = dtype else { return Ok(None) };
    let kind: char = dtype.getattr(intern!(py, "kind"))?.extract()?;
    if !matches!(kind, 'm' | 'M' | 'O' | 'T') {
        return Ok(None);
    }
    // A subclass may override any method.
    let plain = ndarray.call_method1("view", (array, &ndarray))?;
    let mut parts = Part::all_of(&plain, &["dtype", "shape"])?;
    parts.push(match kind {
        'm' | 'M' => Part::SharedBytes(plain.call_method1("view", ("i8",))?),
        _ => Part::Attribute("flat", plain.call_method0("ravel")?.call_method0("tolist")?),
    });
    Ok(Some(parts))
}

/// NumPy's own generator counts by name, as `numpy.random.rand` does. SciPy's distributions hold it.
pub(super) fn global_generator<'py>(generator: &Object<'py>) -> Parts<'py> {
    let global = module::loaded(generator.py(), "numpy.random.mtrand").and_then(|it| stored(&it, "_rand"));
    Ok(global.is_some_and(|global| global.is(generator)).then(Vec::new))
}

pub(super) fn jax_array<'py>(array: &Object<'py>) -> Parts<'py> {
    let Some(numpy) = module::loaded(array.py(), "numpy") else { return Ok(None) };
    let items = numpy.call_method1("asarray", (array,))?;
    // `bfloat16` and its like have no buffer format.
    let as_bytes = format!("V{}", items.getattr("itemsize")?);
    Ok(Some(vec![
        Part::text_of(array, "dtype")?,
        Part::of(array, "weak_type")?,
        Part::Bytes(items.call_method1("view", (as_bytes,))?),
    ]))
}

/// A dense tensor. Sparse, quantized and wrapper tensors pickle as dense ones or as storages.
pub(super) fn tensor<'py>(tensor: &Object<'py>) -> Parts<'py> {
    let py = tensor.py();
    let (Some(torch), Some(numpy)) = (module::loaded(py, "torch"), module::loaded(py, "numpy")) else {
        return Ok(None);
    };
    let is = |flag| tensor.getattr(flag)?.is_truthy();
    let dispatch = |class: &Object<'py>| class.getattr("__torch_dispatch__");
    if !tensor.getattr("layout")?.is(torch.getattr("strided")?)
        || is("is_quantized")?
        || is("is_nested")?
        || !dispatch(&class::of(tensor))?.is(dispatch(&torch.getattr("Tensor")?)?)
    {
        return Ok(None);
    }
    let mut parts = vec![Part::text_of(tensor, "dtype")?, Part::text_of(tensor, "device")?];
    parts.extend(Part::all_of(tensor, &["requires_grad", "_backward_hooks"])?);
    parts.push(if is("is_leaf")? {
        Part::of(tensor, "grad")?
    } else {
        Part::Opaque("the autograd graph of a tensor")
    });
    if is("is_meta")? {
        parts.push(Part::text_of(tensor, "shape")?);
        return Ok(Some(parts));
    }
    let mut items = tensor.clone();
    for step in ["detach", "cpu", "resolve_conj", "resolve_neg"] {
        items = items.call_method0(step)?;
    }
    let is_in_place = items.call_method0("data_ptr")?.eq(tensor.call_method0("data_ptr")?)?;
    if !items.call_method0("is_complex")?.is_truthy()? {
        // NumPy lacks `bfloat16` and others, but has an integer of each size.
        let bits = 8 * items.call_method0("element_size")?.extract::<usize>()?;
        items = items.call_method1("view", (torch.getattr(format!("int{bits}"))?,))?;
    }
    // `items.numpy()` would forbid resizing the tensor from then on.
    let items = numpy.call_method1("from_dlpack", (items,))?;
    parts.push(if is_in_place { Part::SharedBytes(items) } else { Part::Bytes(items) });
    Ok(Some(parts))
}

/// The pickle of a storage holds its address.
pub(super) fn storage<'py>(storage: &Object<'py>) -> Parts<'py> {
    let Some(torch) = module::loaded(storage.py(), "torch") else { return Ok(None) };
    let empty = torch.call_method1("empty", (0,))?;
    let bytes = empty.call_method1("to", (storage.getattr("device")?, torch.getattr("uint8")?))?;
    Ok(Some(vec![Part::Attribute("data", bytes.call_method1("set_", (storage,))?)]))
}

/// A compressed or coordinate sparse array, with its entries sorted and summed. SciPy does that in place
/// whenever it needs to.
pub(super) fn sparse<'py>(matrix: &Object<'py>) -> Parts<'py> {
    let mut matrix = matrix.clone();
    if !matrix.getattr("has_canonical_format")?.is_truthy()? {
        matrix = matrix.call_method0("copy")?;
        matrix.call_method0("sum_duplicates")?;
    }
    let (data, mut parts) = (matrix.getattr("data")?, Vec::new());
    let (count, places) = match matrix.getattr_opt("indptr")? {
        Some(starts) => {
            parts.push(Part::Attribute("indptr", narrowed(&starts)?));
            (starts.get_item(-1)?.extract()?, vec![matrix.getattr("indices")?])
        }
        None => (data.len()? as isize, matrix.getattr("coords")?.extract()?),
    };
    let in_use = |array: &Object<'py>| array.get_item(PySlice::new(array.py(), 0, count, 1));
    let places = places.iter().map(|it| narrowed(&in_use(it)?)).collect::<PyResult<Vec<_>>>()?;
    parts.push(Part::Attribute("indices", PyTuple::new(data.py(), places)?.into_any()));
    parts.push(Part::Attribute("data", in_use(&data)?));
    Ok(Some(parts))
}

/// Indices in 32 bits if they fit, since the width that SciPy picks depends on how the array was made.
fn narrowed<'py>(indices: &Object<'py>) -> PyResult<Object<'py>> {
    let is_wide = indices.getattr("itemsize")?.extract::<usize>()? > 4;
    match is_wide && (indices.len()? == 0 || indices.call_method0("max")?.le(i32::MAX)?) {
        true => indices.call_method1("astype", ("i4",)),
        false => indices.call_method0("view"),
    }
}
