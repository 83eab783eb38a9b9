//! Extractors for arrays and tensors. Each hands over the memory itself where it can.

use livescope_runtime::{class, descriptor, intern, module};
use pyo3::prelude::*;
use pyo3::types::{PySlice, PyTuple};

use crate::Object;
use crate::{Piece, Pieces};
use livescope_namespace::cpython::stored;

/// A NumPy array of dates or objects, which has no buffer. Any other is keyed by its buffer.
pub(crate) fn unbuffered<'py>(array: &Object<'py>) -> Pieces<'py> {
    let (py, ndarray) = (array.py(), class::native_base(&class::of(array)));
    let dtype = class::member(&ndarray, intern!(py, "dtype")).and_then(|it| descriptor::read(&it, array));
    let Some(dtype) = dtype else { return Ok(None) };
    let kind: char = dtype.getattr(intern!(py, "kind"))?.extract()?;
    if !matches!(kind, 'm' | 'M' | 'O' | 'T') {
        return Ok(None);
    }
    // A subclass may override any method.
    let plain = ndarray.call_method1("view", (array, &ndarray))?;
    let mut pieces = Piece::all_of(&plain, &["dtype", "shape"])?;
    pieces.push(match kind {
        'm' | 'M' => Piece::SharedBytes(plain.call_method1("view", ("i8",))?),
        _ => Piece::Attribute("flat", plain.call_method0("ravel")?.call_method0("tolist")?),
    });
    pieces.push(Piece::Value(plain.getattr("flags")?.getattr("fnc")?));
    Ok(Some(pieces))
}

/// NumPy's own generator is keyed by name, as `numpy.random.rand` does. SciPy's distributions hold it.
pub(crate) fn global_generator<'py>(generator: &Object<'py>) -> Pieces<'py> {
    let global = module::loaded(generator.py(), "numpy.random.mtrand").and_then(|it| stored(&it, "_rand"));
    Ok(global.is_some_and(|global| global.is(generator)).then(Vec::new))
}

pub(crate) fn jax_array<'py>(array: &Object<'py>) -> Pieces<'py> {
    let Some(numpy) = module::loaded(array.py(), "numpy") else { return Ok(None) };
    let items = numpy.call_method1("asarray", (array,))?;
    // `bfloat16` and its like have no buffer format.
    let as_bytes = format!("V{}", items.getattr("itemsize")?);
    Ok(Some(vec![
        Piece::text_of(array, "dtype")?,
        Piece::of(array, "weak_type")?,
        Piece::Bytes(items.call_method1("view", (as_bytes,))?),
    ]))
}

/// A dense tensor. Sparse, quantized and wrapper tensors pickle as dense ones or as storages.
pub(crate) fn tensor<'py>(tensor: &Object<'py>) -> Pieces<'py> {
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
    let mut pieces = vec![Piece::text_of(tensor, "dtype")?, Piece::text_of(tensor, "device")?];
    pieces.extend(Piece::all_of(tensor, &["requires_grad", "_backward_hooks"])?);
    pieces.push(if is("is_leaf")? {
        Piece::of(tensor, "grad")?
    } else {
        Piece::Opaque("the autograd graph of a tensor")
    });
    if is("is_meta")? {
        pieces.push(Piece::text_of(tensor, "shape")?);
        return Ok(Some(pieces));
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
    pieces.push(if is_in_place { Piece::SharedBytes(items) } else { Piece::Bytes(items) });
    Ok(Some(pieces))
}

/// The pickle of a storage holds its address.
pub(crate) fn storage<'py>(storage: &Object<'py>) -> Pieces<'py> {
    let Some(torch) = module::loaded(storage.py(), "torch") else { return Ok(None) };
    let empty = torch.call_method1("empty", (0,))?;
    let bytes = empty.call_method1("to", (storage.getattr("device")?, torch.getattr("uint8")?))?;
    Ok(Some(vec![Piece::Attribute("data", bytes.call_method1("set_", (storage,))?)]))
}

/// The stored entries of a compressed or coordinate sparse array. Their order and their duplicates affect results.
pub(crate) fn sparse<'py>(matrix: &Object<'py>) -> Pieces<'py> {
    let (data, mut pieces) = (matrix.getattr("data")?, Vec::new());
    let (count, places) = match matrix.getattr_opt("indptr")? {
        Some(starts) => {
            pieces.push(Piece::Attribute("indptr", narrowed(&starts)?));
            (starts.get_item(-1)?.extract()?, vec![matrix.getattr("indices")?])
        }
        None => (data.len()? as isize, matrix.getattr("coords")?.extract()?),
    };
    let in_use = |array: &Object<'py>| array.get_item(PySlice::new(array.py(), 0, count, 1));
    let places = places.iter().map(|it| narrowed(&in_use(it)?)).collect::<PyResult<Vec<_>>>()?;
    pieces.push(Piece::Attribute("indices", PyTuple::new(data.py(), places)?.into_any()));
    pieces.push(Piece::Attribute("data", in_use(&data)?));
    Ok(Some(pieces))
}

/// Indices in 32 bits if they fit, since the width that SciPy picks depends on how the array was made.
fn narrowed<'py>(indices: &Object<'py>) -> PyResult<Object<'py>> {
    let is_wide = indices.getattr("itemsize")?.extract::<usize>()? > 4;
    match is_wide && (indices.len()? == 0 || indices.call_method0("max")?.le(i32::MAX)?) {
        true => indices.call_method1("astype", ("i4",)),
        false => indices.call_method0("view"),
    }
}

/// An array stores its default fill value on first use, so a view is asked. The mask is an ordinary attribute.
pub(crate) fn masked<'py>(array: &Object<'py>) -> Pieces<'py> {
    Ok(Some(vec![Piece::of(array, "data")?, Piece::of(&array.call_method0("view")?, "fill_value")?]))
}
