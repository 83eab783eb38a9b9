//! Whether an array, or any other object with the buffer protocol, still has the same contents.

use livescope_runtime::buffer::Buffer;
use livescope_runtime::memory::{ItemType, Memory, array_dtype, is_read_only_throughout};
use livescope_runtime::{class, intern, unless_raised};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use twox_hash::XxHash3_128;

use crate::Recheck;

type Object<'py> = Bound<'py, PyAny>;

/// Up to this many bytes are compared with a copy, which is quicker than a checksum.
const MAX_COPIED_BYTES: usize = 64 << 10;

/// What an array held at one moment.
pub(super) struct RecordedMemory {
    format: Format,
    contents: Contents,
}

/// How the bytes are interpreted.
enum Format {
    NumPy {
        item_type: ItemType,
        /// The `repr` of a structured `dtype`, whose fields can be renamed in place.
        fields: Option<String>,
        /// A copy of an array of objects. It keeps them alive, so that their addresses are not reused.
        objects: Option<Py<PyAny>>,
    },
    /// In the notation of the `struct` module.
    Buffer(Box<[u8]>),
}

struct Contents {
    shape: Box<[isize]>,
    strides: Box<[isize]>,
    bytes: Bytes,
}

enum Bytes {
    /// Nothing can write to them, and they are at this address.
    ReadOnly(usize),
    Copy(Box<[u8]>),
    Checksum(u128),
}

impl RecordedMemory {
    /// Whether [`of`](Self::of) would give something.
    pub fn is_possible(array: &Object<'_>) -> PyResult<bool> {
        Ok(Self::record(array, true)?.is_some())
    }

    /// `None` if the object exposes no memory.
    pub fn of(array: &Object<'_>) -> PyResult<Option<Self>> {
        Self::record(array, is_read_only_throughout(array))
    }

    fn record(array: &Object<'_>, is_read_only: bool) -> PyResult<Option<Self>> {
        let py = array.py();
        let Some(item_type) = ItemType::of(array)? else {
            if !class::exports_buffer(&array.get_type()) {
                return Ok(None);
            }
            return Ok(unless_raised(py, Buffer::of(array))?.map(|buffer| Self {
                format: Format::Buffer(buffer.format().into()),
                contents: Contents::of(&Memory::of_buffer(&buffer), is_read_only),
            }));
        };
        let dtype = item_type.dtype().bind(py);
        let mut objects = None;
        if dtype.getattr(intern!(py, "hasobject"))?.is_truthy()? {
            // Other kinds, such as variable-width strings, keep their contents outside the array.
            if !matches!(dtype.getattr(intern!(py, "kind"))?.extract()?, 'O' | 'V') {
                return Ok(None);
            }
            let base = class::native_base(&array.get_type());
            if !is_read_only {
                objects = Some(base.call_method1(intern!(py, "copy"), (array,))?.unbind());
            }
        }
        let is_structured = !dtype.getattr(intern!(py, "names"))?.is_none();
        let fields = is_structured.then(|| dtype.repr()?.extract()).transpose()?;
        let contents = item_type.with_memory(array, |memory| Contents::of(memory, is_read_only));
        Ok(contents.map(|contents| Self { format: Format::NumPy { item_type, fields, objects }, contents }))
    }
}

impl Recheck for RecordedMemory {
    #[inline]
    fn holds(&self, array: &Object<'_>) -> PyResult<bool> {
        if matches!(self.contents.bytes, Bytes::ReadOnly(_)) && !is_read_only_throughout(array) {
            return Ok(false);
        }
        match &self.format {
            Format::NumPy { item_type, fields, .. } => {
                if let Some((fields, dtype)) = fields.as_ref().and_then(|it| Some((it, array_dtype(array)?)))
                    && dtype.repr()?.to_cow()? != fields.as_str()
                {
                    return Ok(false);
                }
                Ok(item_type.with_memory(array, |memory| self.contents.matches(memory)) == Some(true))
            }
            Format::Buffer(format) => {
                let buffer = Buffer::of(array)?;
                Ok(buffer.format() == &**format && self.contents.matches(&Memory::of_buffer(&buffer)))
            }
        }
    }

    fn traverse(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        match &self.format {
            Format::NumPy { item_type, objects, .. } => {
                visit.call(item_type.dtype())?;
                visit.call(objects)
            }
            Format::Buffer(_) => Ok(()),
        }
    }
}

impl Contents {
    fn of(memory: &Memory<'_>, is_read_only: bool) -> Self {
        let bytes = if is_read_only {
            Bytes::ReadOnly(memory.address())
        } else {
            let (mut copy, mut size) = (Vec::new(), 0);
            memory.for_each_run(|run| {
                size += run.len();
                if size <= MAX_COPIED_BYTES {
                    copy.extend_from_slice(run);
                }
            });
            if size <= MAX_COPIED_BYTES {
                Bytes::Copy(copy.into())
            } else {
                Bytes::Checksum(checksum(memory))
            }
        };
        Self { shape: memory.shape.into(), strides: memory.strides.into(), bytes }
    }

    #[inline]
    fn matches(&self, memory: &Memory<'_>) -> bool {
        // For so few numbers, a loop is quicker than the `memcmp` that `==` would call.
        if !self.shape.iter().eq(memory.shape) || !self.strides.iter().eq(memory.strides) {
            return false;
        }
        match &self.bytes {
            Bytes::ReadOnly(address) => memory.address() == *address,
            Bytes::Copy(copy) => {
                let mut rest = Some(&**copy);
                memory.for_each_run(|run| rest = rest.and_then(|rest| rest.strip_prefix(run)));
                rest.is_some_and(<[u8]>::is_empty)
            }
            Bytes::Checksum(expected) => checksum(memory) == *expected,
        }
    }
}

#[inline(never)]
fn checksum(memory: &Memory<'_>) -> u128 {
    let mut hasher = XxHash3_128::new();
    memory.for_each_run(|run| hasher.write(run));
    hasher.finish_128()
}
