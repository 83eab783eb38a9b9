//! The user's code inside the bytes that a compiled object pickles as.
//!
//! ```python
//! STEP = polars.col("a").map_batches(steps.scale)
//! ```
//!
//! The state of `STEP` is one string of bytes. An *inner pickle* lies somewhere in it, and names
//! `steps.scale` without giving its code. So each global that such a pickle names is looked up, and counts if
//! it is the user's. Nothing is unpickled.

use livescope_runtime::{module, unless_raised};
use memchr::memmem;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};

use crate::DependencyKind;
use crate::cpython::classes::{stored, text};
use crate::cpython::walk::{Object, Task, Walk, known};

/// The opcodes with which a pickle of protocol 4 or 5 starts. The frame's length follows, in 8 bytes.
const PROTO: u8 = 0x80;
const FRAME: u8 = 0x95;
/// MessagePack may write bytes as a list of numbers, with this in front of each from 128 on.
const ESCAPE: u8 = 0xcc;
/// How deep in the state's containers bytes are looked for.
const MOST_DEPTH: usize = 3;

/// A module, and a dotted name in it unless the module itself is meant.
type Global = (String, Option<String>);

impl<'py> Walk<'_, 'py> {
    /// `parts` are those that `__reduce_ex__` gave.
    pub(super) fn inner_pickles(&mut self, parts: &[Object<'py>]) -> PyResult<()> {
        let mut globals = Vec::new();
        let mut waiting: Vec<_> = parts.iter().map(|part| (part.clone(), 1)).collect();
        while let Some((part, depth)) = waiting.pop() {
            self.py.check_signals()?;
            if let Ok(bytes) = part.cast::<PyBytes>() {
                globals_in(bytes, &mut globals)?;
                if let Some(bytes) = unescaped(bytes.as_bytes()) {
                    globals_in(&PyBytes::new(self.py, &bytes), &mut globals)?;
                }
            } else if depth < MOST_DEPTH {
                waiting.extend(items(&part).into_iter().map(|item| (item, depth + 1)));
            }
        }
        globals.sort_unstable();
        globals.dedup();
        for (module, name) in globals {
            if self.libraries.of_name(&module).is_some() {
                continue;
            }
            let listed = name.as_ref().map_or_else(|| module.clone(), |name| format!("{module}.{name}"));
            let mut steps = name.iter().flat_map(|name| name.split('.'));
            let found = module::loaded(self.py, &module)
                .and_then(|module| steps.try_fold(module, |owner, step| stored(&owner, step)));
            match found {
                Some(found) => self.depend_as_value(listed, DependencyKind::Member, Task::Value(found))?,
                None => self.opaque(format!("{listed}, which its pickle names")),
            }
        }
        Ok(())
    }
}

fn items<'py>(container: &Object<'py>) -> Vec<Object<'py>> {
    if let Ok(tuple) = container.cast_exact::<PyTuple>() {
        tuple.iter().collect()
    } else if let Ok(list) = container.cast_exact::<PyList>() {
        list.iter().collect()
    } else {
        container.cast_exact::<PyDict>().iter().flat_map(|dict| dict.values()).collect()
    }
}

/// The bytes from the first escaped pickle on, without their escapes.
fn unescaped(bytes: &[u8]) -> Option<Vec<u8>> {
    let starts = [4, 5].map(|protocol| memmem::find(bytes, &[ESCAPE, PROTO, protocol, ESCAPE, FRAME]));
    let mut rest = bytes[starts.into_iter().flatten().min()?..].iter().copied();
    Some(
        std::iter::from_fn(|| {
            rest.next().and_then(|byte| if byte == ESCAPE { rest.next() } else { Some(byte) })
        })
        .collect(),
    )
}

fn globals_in(bytes: &Bound<'_, PyBytes>, globals: &mut Vec<Global>) -> PyResult<()> {
    let (py, all) = (bytes.py(), bytes.as_bytes());
    for protocol in [4, 5] {
        for start in memmem::find_iter(all, &[PROTO, protocol, FRAME]) {
            let length = all[start + 3..].first_chunk().map(|length| u64::from_le_bytes(*length));
            if length.is_some_and(|length| length <= (all.len() - start) as u64) {
                let stream = py.import("io")?.call_method1("BytesIO", (bytes,))?;
                stream.call_method1("seek", (start,))?;
                // What only starts as a pickle does is refused.
                globals.extend(unless_raised(py, globals_of(&stream))?.into_iter().flatten());
            }
        }
    }
    Ok(())
}

/// A global is two strings and `STACK_GLOBAL`. A string that was met before is fetched from the memo.
fn globals_of(stream: &Object<'_>) -> PyResult<Vec<Global>> {
    let (mut globals, mut memo) = (Vec::new(), Vec::<Option<String>>::new());
    let [mut before, mut last]: [Option<String>; 2] = [None, None];
    for operation in stream.py().import("pickletools")?.call_method1("genops", (stream,))?.try_iter()? {
        let (opcode, argument, _): (Object<'_>, Object<'_>, Object<'_>) = operation?.extract()?;
        let pushed = match &*opcode.getattr("name")?.extract::<String>()? {
            "FRAME" => continue,
            "MEMOIZE" => {
                memo.push(last.clone());
                continue;
            }
            "SHORT_BINUNICODE" | "BINUNICODE" => text(&argument),
            "BINGET" | "LONG_BINGET" => memo.get(argument.extract::<usize>()?).cloned().flatten(),
            "STACK_GLOBAL" => {
                globals.extend(before.clone().map(|module| (module, last.clone())));
                last.clone().filter(|name| known::imports_its_argument(name))
            }
            "TUPLE1" if before.as_deref().is_some_and(known::imports_its_argument) => {
                globals.extend(last.clone().map(|module| (module, None)));
                None
            }
            _ => None,
        };
        before = std::mem::replace(&mut last, pushed);
    }
    Ok(globals)
}
