//! The user's code inside the bytes that a compiled object pickles as.
//!
//! ```python
//! STEP = polars.col("a").map_batches(steps.scale)
//! ```
//!
//! The state of `STEP` is one string of bytes. An *inner pickle* lies somewhere in it, and names
//! `steps.scale` without giving its code. This finds such names, so that the user's code behind them can be
//! keyed. Nothing is unpickled.

use livescope_runtime::unless_raised;
use memchr::memmem;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};

use crate::Object;
use crate::extensions::imports_its_argument;
use livescope_namespace::cpython::text;

/// The opcodes with which a pickle of protocol 4 or 5 starts. The frame's length follows, in 8 bytes.
const PROTO: u8 = 0x80;
const FRAME: u8 = 0x95;
/// MessagePack may write bytes as a list of numbers, with this in front of each from 128 on.
const ESCAPE: u8 = 0xcc;
/// How deep in the state's containers bytes are looked for.
const MAX_DEPTH: usize = 3;

/// A module, and a dotted name in it unless the module itself is meant.
pub type Global = (String, Option<String>);

/// The globals that the pickles inside `reduced`, which is what `__reduce_ex__` gave, refer to. Each once, sorted.
pub fn globals_named_in(reduced: &[Object<'_>]) -> PyResult<Vec<Global>> {
    let mut globals = Vec::new();
    let mut waiting: Vec<_> = reduced.iter().map(|part| (part.clone(), 1)).collect();
    while let Some((part, depth)) = waiting.pop() {
        part.py().check_signals()?;
        if let Ok(bytes) = part.cast::<PyBytes>() {
            globals_in(bytes, &mut globals)?;
            if let Some(bytes) = unescaped(bytes.as_bytes()) {
                globals_in(&PyBytes::new(part.py(), &bytes), &mut globals)?;
            }
        } else if depth < MAX_DEPTH {
            waiting.extend(items(&part).into_iter().map(|item| (item, depth + 1)));
        }
    }
    globals.sort_unstable();
    globals.dedup();
    Ok(globals)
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
                // Skip bytes that only look like a pickle header.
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
                last.clone().filter(|name| imports_its_argument(name))
            }
            "TUPLE1" if before.as_deref().is_some_and(imports_its_argument) => {
                globals.extend(last.clone().map(|module| (module, None)));
                None
            }
            _ => None,
        };
        before = std::mem::replace(&mut last, pushed);
    }
    Ok(globals)
}
