//! Variables that are named in a string, which a library then takes out of its caller's frame.
//!
//! ```python
//! frame.query("price > @LEAST")
//! pandas.eval("LEAST + 1")
//! ```
//!
//! Each such name counts whole. If the text is put together at run time, every string in the function is
//! searched, since any may be a piece of it.

use std::collections::BTreeSet;

use livescope_activity::{Origin, ReadId, Reads, Step};
use livescope_bytecode::{Argument, Call, Callee};
use livescope_live_values::Outcomes;
use livescope_qual_names::QualName;
use livescope_runtime::code::Code;
use livescope_runtime::function;
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString, PyTuple};

use super::CodeContext;
use super::environment::ReadValue;
use super::lookup::LookedUp;
use super::reads::ReadCounter;
use crate::cpython::classes::{stored_text, text};
use crate::cpython::walk::{Object, Walk, known};

/// From 3.14 on, it says whether the first constant is a docstring.
const CO_HAS_DOCSTRING: std::ffi::c_int = 0x400_0000;

impl<'py> Walk<'_, 'py> {
    /// Counts the globals that are named in text, and says whether any local is.
    pub(super) fn names_in_text(
        &mut self,
        outcomes: &Outcomes<ReadValue<'py>>,
        counter: &ReadCounter<'_>,
        context: &CodeContext<'py>,
    ) -> PyResult<bool> {
        let (reads, mut names) = (counter.analysis.reads(), BTreeSet::new());
        let Ok(owner) = context.owner.cast::<PyFunction>() else { return Ok(false) };
        let value = |read: ReadId| match &outcomes[read].value {
            Ok(ReadValue { found: LookedUp::Value(value), .. }) => Some(value),
            _ => None,
        };
        let mut searched_whole = [false; 2];
        for call in &counter.analysis.details().calls {
            let Some(needs_mark) = takes_names(call, reads, value) else { continue };
            let arguments = call.arguments.iter().chain(call.keywords.iter().map(|(_, argument)| argument));
            let (mut texts, mut is_computed) = (Vec::new(), call.is_starred);
            for argument in arguments {
                match *argument {
                    Argument::Literal(it) => {
                        texts.extend(text(&reads.names().literal(it).to_object(self.py)?))
                    }
                    Argument::Read(read) if value(read).is_some() => texts.extend(value(read).and_then(text)),
                    _ => is_computed = true,
                }
            }
            if is_computed && !std::mem::replace(&mut searched_whole[usize::from(needs_mark)], true) {
                texts.extend(reads.iter().filter_map(|(read, _)| text(value(read)?)));
                texts.extend(all_codes(owner)?.iter().flat_map(strings_in));
            }
            names.extend(texts.iter().flat_map(|text| identifiers(text, needs_mark)).map(str::to_owned));
        }
        if names.is_empty() {
            return Ok(false);
        }
        let (codes, mut has_local) = (all_codes(owner)?, false);
        for name in names {
            let is_in =
                |code: &Code<'py>| code.variables().iter().any(|it| text(it).is_some_and(|it| it == name));
            has_local |= codes.iter().any(is_in);
            if !is_in(&codes[0]) && !self.is_ignored(&QualName::symbol(&name)) {
                let (found, kind) = self.variable(&PyString::intern(self.py, &name), context, false)?;
                self.depend_on_found(&QualName::symbol(&name), kind, &found, context)?;
            }
        }
        Ok(has_local)
    }
}

/// `None` unless the call may take names from text. Else whether only those marked with `@` are variables.
fn takes_names<'a, 'py: 'a>(
    call: &Call,
    reads: &Reads,
    value: impl Fn(ReadId) -> Option<&'a Object<'py>>,
) -> Option<bool> {
    let read = match call.callee {
        Callee::Read(read) => read,
        Callee::Method(name) => return known::takes_marked_names(&reads.symbols()[name]).then_some(true),
        _ => return None,
    };
    let import = match reads[reads[read].step.base().unwrap_or(read)].step {
        Step::Variable(variable) => match reads[variable].origin {
            Origin::Import(index) => Some(&reads.imports()[index]),
            _ => None,
        },
        _ => None,
    };
    let written = match reads[read].step {
        Step::Attribute { name, .. } => Some(name),
        _ => import.and_then(|import| import.member),
    };
    let function = value(read).and_then(|it| it.cast::<PyFunction>().ok());
    // What the function imports itself need not be loaded, so that goes by how it is written.
    let code = function.filter(|_| written.is_none()).and_then(|it| function::code(it).ok());
    let own_name = code.as_ref().map(Code::name);
    let name = written.map(|name| &reads.symbols()[name]).or_else(|| own_name.as_ref()?.to_str().ok())?;
    let module = || import.map(|it| it.module.clone()).or_else(|| stored_text(function?, "__module__"));
    if known::may_take_bare_names(name) && module().is_some_and(|it| known::takes_bare_names(&it)) {
        return Some(false);
    }
    (written.is_some() && known::takes_marked_names(name)).then_some(true)
}

/// The function's code, and then all that is nested in it.
fn all_codes<'py>(function: &Bound<'py, PyFunction>) -> PyResult<Vec<Code<'py>>> {
    let (mut codes, mut met) = (vec![function::code(function)?], BTreeSet::new());
    let mut next = 0;
    while let Some(code) = codes.get(next) {
        let children: Vec<_> = code.children().filter(|it| met.insert(it.object().as_ptr())).collect();
        codes.extend(children);
        next += 1;
    }
    Ok(codes)
}

/// The strings among the constants, without the docstring.
fn strings_in(code: &Code<'_>) -> Vec<String> {
    let starts_with_docstring = match cfg!(Py_3_14) {
        true => code.flags() & CO_HAS_DOCSTRING != 0,
        // A function's first constant is its docstring or `None`. Comprehensions have no such place.
        false => !code.name().to_string_lossy().starts_with('<'),
    };
    let constants = code.constants().iter().skip(usize::from(starts_with_docstring));
    constants
        .flat_map(|it| it.cast::<PyTuple>().map_or(std::slice::from_ref(it), |items| items.as_slice()))
        .filter_map(text)
        .collect()
}

/// The identifiers that are no attributes. With `needs_mark`, only those right after `@`.
fn identifiers(text: &str, needs_mark: bool) -> impl Iterator<Item = &str> {
    let is_part = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut start = 0;
    text.split_inclusive(move |letter| !is_part(letter)).filter_map(move |piece| {
        let before = &text[..start];
        start += piece.len();
        let word = piece.trim_end_matches(|letter| !is_part(letter));
        let is_name = word.starts_with(|letter: char| !letter.is_numeric()) && !before.ends_with('.');
        (is_name && (!needs_mark || before.ends_with('@'))).then_some(word)
    })
}
