//! A quick search for signs that code was not compiled from a text. A false alarm only costs time.

use std::ops::Range;

use ahash::AHashSet;
use livescope_syntax::text::SourceText;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyString};

use crate::cpython::bytecode::{Code, Instruction, Op};

/// Whether every instruction lies in `range`, with its name or plain literal written where it says.
pub(super) fn agrees(code: &Code<'_>, text: &SourceText, range: &Range<usize>) -> PyResult<bool> {
    all_instructions(code, |code, instruction| {
        written(instruction, text, range).is_some_and(|written| spells(code, instruction, written))
    })
}

/// Whether every instruction lies in `range`.
pub(super) fn fits(code: &Code<'_>, text: &SourceText, range: &Range<usize>) -> PyResult<bool> {
    all_instructions(code, |_, instruction| written(instruction, text, range).is_some())
}

fn all_instructions(code: &Code<'_>, accept: impl Fn(&Code<'_>, &Instruction) -> bool) -> PyResult<bool> {
    let accept_all = |code: &Code<'_>| {
        // An instruction with no expression of its own repeats the position before it.
        let mut previous = None;
        let mut is_placed =
            |it: &Instruction| it.span.is_some() && previous.replace(it.span) != Some(it.span);
        code.instructions().all(|it| !is_placed(&it) || accept(code, &it))
    };
    if !accept_all(code) {
        return Ok(false);
    }
    let mut pending: Vec<_> = code.children().cloned().collect();
    if pending.is_empty() {
        return Ok(true);
    }
    let mut seen = AHashSet::new();
    while let Some(child) = pending.pop() {
        let child = Code::of(&child)?;
        if !accept_all(&child) {
            return Ok(false);
        }
        pending.extend(child.children().filter(|it| seen.insert(it.as_ptr())).cloned());
    }
    Ok(true)
}

#[inline]
fn written<'a>(instruction: &Instruction, text: &'a SourceText, range: &Range<usize>) -> Option<&'a [u8]> {
    let span = instruction.span?;
    let end = text.offset(span.end.0, span.end.1)?;
    let start = text.line_start(span.start.0)? + span.start.1 as usize;
    // Code that sets up a frame is placed at the start of the first line.
    let is_inside = end <= range.end && (range.start <= start || span.start.1 == 0);
    text.as_str().as_bytes().get(start..end).filter(|_| is_inside)
}

#[inline]
fn spells(code: &Code<'_>, instruction: &Instruction, written: &[u8]) -> bool {
    let argument = instruction.argument;
    match instruction.op {
        Op::LoadGlobal | Op::LoadAttr | Op::LoadMethod | Op::StoreAttr => code
            .name(argument)
            .is_some_and(|name| written.ends_with(name.as_bytes()) || is_private_form(name, written)),
        // The compiler also loads variables on its own, at the position of some larger expression.
        Op::LoadFast => code.local(argument).is_none_or(|name| {
            written == name.as_bytes()
                || !written.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
                || name.starts_with('.')
                || is_private_form(name, written)
        }),
        Op::LoadSmallInt => decimal::<usize>(written).is_none_or(|number| number == argument),
        Op::LoadConst => code.constants.as_slice().get(argument).is_some_and(|it| may_denote(written, it)),
        _ => true,
    }
}

/// Whether `name` is the mangled form of the name that `written` ends with.
fn is_private_form(name: &str, written: &[u8]) -> bool {
    let last =
        written.rsplit(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_').next().unwrap_or_default();
    last.starts_with(b"__") && name.as_bytes().ends_with(last)
}

fn decimal<T: std::str::FromStr>(written: &[u8]) -> Option<T> {
    written.first().filter(|byte| byte.is_ascii_digit())?;
    std::str::from_utf8(written).ok()?.parse().ok()
}

fn may_denote(written: &[u8], constant: &Bound<'_, PyAny>) -> bool {
    if let Ok(text) = constant.cast_exact::<PyString>() {
        let [quote @ (b'"' | b'\''), inside @ .., last] = written else { return true };
        // Parts of an f-string can look like a whole literal.
        text.to_str().is_ok_and(|text| text.as_bytes() == inside || text.as_bytes() == written)
            || last != quote
            || inside.iter().any(|byte| byte == quote || b"\\{}%".contains(byte))
    } else if constant.is_exact_instance_of::<PyInt>() {
        decimal::<u64>(written).is_none_or(|number| constant.extract::<u64>().is_ok_and(|it| it == number))
    } else if let Ok(float) = constant.cast_exact::<PyFloat>() {
        decimal::<f64>(written).is_none_or(|number| number == float.value())
    } else {
        true
    }
}
