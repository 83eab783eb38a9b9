//! Extractors for data frames and their columns. Blocks, chunks and what lies under a null are left out.

use livescope_runtime::{class, module};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyMemoryView, PySlice};

use crate::Object;
use crate::{Piece, Pieces};

pub(crate) fn pandas_frame<'py>(frame: &Object<'py>) -> Pieces<'py> {
    let mut pieces = Piece::all_of(frame, &["index", "columns"])?;
    pieces.push(Piece::of(&frame.getattr("flags")?, "allows_duplicate_labels")?);
    // A `Series` for each column would be slow, and would make the user's next write copy the data.
    let columns = frame.call_method0("_iter_column_arrays")?.try_iter()?;
    for (label, column) in frame.getattr("columns")?.try_iter()?.zip(columns) {
        frame.py().check_signals()?;
        pieces.push(Piece::Item(label?, column?));
    }
    Ok(Some(pieces))
}

pub(crate) fn pandas_series<'py>(series: &Object<'py>) -> Pieces<'py> {
    Ok(Some(vec![
        Piece::of(series, "index")?,
        Piece::of(&series.getattr("flags")?, "allows_duplicate_labels")?,
        Piece::Attribute("values", series.getattr("_values")?),
    ]))
}

/// Dates, periods, categories and the like, which pandas keeps in one NumPy array.
pub(crate) fn backed_array<'py>(array: &Object<'py>) -> Pieces<'py> {
    let mut pieces = vec![Piece::of(array, "dtype")?, Piece::Attribute("values", array.getattr("_ndarray")?)];
    pieces.extend(array.getattr_opt("freq")?.map(|frequency| Piece::Attribute("freq", frequency)));
    Ok(Some(pieces))
}

/// The mask is keyed as an ordinary attribute.
pub(crate) fn masked_array<'py>(array: &Object<'py>) -> Pieces<'py> {
    let (data, mask) = (array.getattr("_data")?, array.getattr("_mask")?);
    let has_nulls = mask.call_method0("any")?.is_truthy()?;
    Ok(Some(vec![Piece::Bytes(if has_nulls { data.get_item(mask.bitnot()?)? } else { data })]))
}

pub(crate) fn arrow_column<'py>(column: &Object<'py>) -> Pieces<'py> {
    let py = column.py();
    let (Some(arrow), Some(numpy)) = (module::loaded(py, "pyarrow"), module::loaded(py, "numpy")) else {
        return Ok(None);
    };
    let (mut pieces, mut column) = (vec![Piece::of(column, "type")?], column.clone());
    if column.getattr("null_count")?.is_truthy()? {
        pieces.push(Piece::Bytes(column.call_method0("is_null")?.call_method0("to_numpy")?));
        column = column.call_method0("drop_null")?;
    }
    let (kind, length) = (column.getattr("type")?, column.len()? as isize);
    if length == 0 {
        return Ok(Some(pieces));
    }
    let chunks = column.getattr("chunks")?;
    let joined = || arrow.call_method1("concat_arrays", (&chunks,));
    let array = if chunks.len()? == 1 { chunks.get_item(0)? } else { joined()? };
    let (buffers, first) = (array.call_method0("buffers")?, array.getattr("offset")?.extract::<isize>()?);
    let bytes = |buffer: usize, start: isize, end: isize| {
        let all = PyMemoryView::from(&buffers.get_item(buffer)?)?.call_method1("cast", ("B",))?;
        all.get_item(PySlice::new(py, start, end, 1))
    };
    let offset_size = match kind.str()?.to_str()? {
        "string" | "binary" => 4,
        "large_string" | "large_binary" => 8,
        _ => 0,
    };
    if offset_size > 0 {
        let offsets = bytes(1, first * offset_size, (first + length + 1) * offset_size)?;
        let offsets = numpy.call_method1("frombuffer", (offsets, format!("i{offset_size}")))?;
        pieces.push(Piece::Bytes(numpy.call_method1("diff", (&offsets,))?));
        pieces.push(Piece::Bytes(bytes(
            2,
            offsets.get_item(0)?.extract()?,
            offsets.get_item(-1)?.extract()?,
        )?));
    } else if kind.str()? == "bool" {
        pieces.push(Piece::Bytes(column.call_method0("to_numpy")?));
    } else if arrow.getattr("types")?.call_method1("is_primitive", (&kind,))?.is_truthy()? {
        let size: isize = kind.getattr("byte_width")?.extract()?;
        pieces.push(Piece::Bytes(bytes(1, first * size, (first + length) * size)?));
    } else {
        // Joining makes a compact copy, whose pickle holds nothing from outside a slice.
        pieces.push(Piece::Attribute("values", joined()?));
    }
    Ok(Some(pieces))
}

pub(crate) fn polars_frame<'py>(frame: &Object<'py>) -> Pieces<'py> {
    let mut pieces = vec![Piece::of(frame, "height")?];
    for column in frame.call_method0("get_columns")?.try_iter()? {
        let column = column?;
        pieces.push(Piece::Item(column.getattr("name")?, column));
    }
    Ok(Some(pieces))
}

pub(crate) fn polars_series<'py>(series: &Object<'py>) -> Pieces<'py> {
    let (py, dtype) = (series.py(), series.getattr("dtype")?);
    let mut pieces = vec![Piece::of(series, "name")?, Piece::text_of(series, "dtype")?];
    pieces.push(Piece::Attribute("height", series.len()?.into_pyobject(py)?.into_any()));
    let bytes = |numbers: Object<'py>| numbers.call_method0("to_numpy").map(Piece::Bytes);
    let mut values = series.clone();
    if series.call_method0("null_count")?.is_truthy()? {
        pieces.push(bytes(series.call_method0("is_null")?)?);
        values = series.call_method0("drop_nulls")?;
    }
    match &*class::name(&class::of(&dtype)) {
        "Null" => {}
        "Int8" | "Int16" | "Int32" | "Int64" | "UInt8" | "UInt16" | "UInt32" | "UInt64" | "Float32"
        | "Float64" | "Boolean" | "Date" | "Datetime" | "Duration" | "Time" => {
            pieces.push(bytes(values.call_method0("to_physical")?)?);
        }
        // The codes of a categorical depend on what else the process has seen, so its text is keyed.
        "String" | "Categorical" | "Enum" | "Decimal" | "Int128" | "UInt128" => {
            let texts =
                values.call_method1("cast", (py.get_type::<pyo3::types::PyString>(),))?.getattr("str")?;
            pieces.push(bytes(texts.call_method0("len_bytes")?)?);
            pieces.push(Piece::Attribute("values", texts.call_method1("join", ("",))?.call_method0("item")?));
            if let Some(categories) =
                dtype.getattr_opt("categories")?.filter(|it| class::of(it).is(class::of(series)))
            {
                pieces.push(Piece::Attribute("categories", categories));
            }
        }
        "Binary" | "Object" => pieces.push(Piece::Attribute("values", values.call_method0("to_list")?)),
        "List" | "Array" => {
            let lists =
                if dtype.hasattr("size")? { values.getattr("arr")?.call_method0("to_list")? } else { values };
            pieces.push(bytes(lists.getattr("list")?.call_method0("len")?)?);
            let options = [("empty_as_null", false)].into_py_dict(py)?;
            pieces.push(Piece::Attribute("values", lists.call_method("explode", (), Some(&options))?));
        }
        "Struct" => {
            pieces.push(Piece::Attribute("fields", values.getattr("struct")?.call_method0("unnest")?))
        }
        _ => return Ok(None),
    }
    Ok(Some(pieces))
}
