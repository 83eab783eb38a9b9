//! Globals that are named in a string, which a library then takes out of its caller's frame.
//!
//! ```python
//! frame.query("price > @LEAST")
//! duckdb.sql(f"select {column} from SALES")
//! ```
//!
//! Each such global is keyed whole. If the text is not a constant, it may come from any string that the key covers,
//! such as an argument, so all of them are searched. SQL that is not a constant may name any table.

use std::collections::{BTreeMap, BTreeSet};

use livescope_digest::NodeId;
use livescope_manifest::DependencyKind;
use livescope_namespace::cpython::text;
use livescope_qual_names::QualName;
use livescope_rules::calls::{self, NamesInText};
use livescope_runtime::code::Code;
use livescope_runtime::object::instance_dict;
use livescope_runtime::{dict, function};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyFunction, PyList, PySet, PyString, PyTuple};

use super::reopen;
use crate::cpython::reader::Reader;
use crate::cpython::sink::{Sink, Task};
use crate::cpython::{Object, scalar};

/// From 3.14 on, it says whether the first constant is a docstring.
const CO_HAS_DOCSTRING: std::ffi::c_int = 0x400_0000;

/// A call that may take names from its text.
pub(crate) struct TextCall<'py> {
    pub owner: NodeId,
    pub function: Bound<'py, PyFunction>,
    pub syntax: NamesInText,
    /// The arguments that are known strings.
    pub texts: Vec<String>,
    /// Whether it has other arguments.
    pub is_computed: bool,
}

#[derive(Default)]
pub(crate) struct TextCalls<'py> {
    pub calls: Vec<TextCall<'py>>,
    /// The names that each owner has been asked for.
    looked_up: BTreeSet<(NodeId, String)>,
}

impl TextCalls<'_> {
    /// Whether some call's text may come from any string in the key.
    pub fn has_computed_text(&self, has_sql: bool) -> bool {
        self.calls.iter().any(|call| call.is_computed && call.applies(has_sql))
    }
}

impl TextCall<'_> {
    fn applies(&self, has_sql: bool) -> bool {
        has_sql || self.syntax != NamesInText::Tables
    }
}

pub(super) fn add_named_globals<'py>(reader: &mut Reader<'_, 'py>, sink: &mut Sink<'_, 'py>) -> PyResult<()> {
    let mut pending = std::mem::take(&mut sink.deferred.text_calls);
    let has_sql = sink.deferred.libraries.has_sql;
    let keyed = if pending.has_computed_text(has_sql) { keyed_strings(sink)? } else { Vec::new() };
    let (mut searched, mut keyed_names) = (BTreeSet::new(), BTreeMap::new());
    for call in pending.calls.iter().filter(|call| call.applies(has_sql)) {
        reader.py.check_signals()?;
        let mut names: BTreeSet<_> = call.texts.iter().flat_map(|it| identifiers(it, call.syntax)).collect();
        if call.is_computed && searched.insert((call.owner, call.syntax)) {
            names.extend(&*keyed_names.entry(call.syntax).or_insert_with(|| names_in(&keyed, call.syntax)));
        }
        let (code, globals) =
            (function::code(&call.function)?, function::globals(&call.function).cast_into::<PyDict>()?);
        // A query may be read from a file, or put a table's name together.
        let is_unknown_sql = call.syntax == NamesInText::Tables && call.is_computed && call.texts.is_empty();
        let tables =
            dict::entries(&globals).take_while(|_| is_unknown_sql).filter(|(_, it)| calls::is_table(it));
        let tables: Vec<_> = tables.filter_map(|(name, _)| text(&name)).collect();
        names.extend(tables.iter().map(String::as_str));
        reopen(reader, sink, call.owner);
        for name in names {
            let is_local =
                code.variables().iter().any(|variable| text(variable).is_some_and(|it| it == name));
            if is_local
                || reader.ignore.has(&QualName::symbol(name))
                || !pending.looked_up.insert((call.owner, name.to_owned()))
            {
                continue;
            }
            let may_be_table = |it: &Object<'py>| {
                !scalar::is_scalar(it) && !it.is_callable() && !it.is_instance_of::<PyModule>()
            };
            let found = reader.global(&globals, &PyString::new(globals.py(), name));
            if let Some(value) = found.filter(|it| call.syntax != NamesInText::Tables || may_be_table(it)) {
                sink.depend(name.to_owned(), DependencyKind::Global, Task::Value(value))?;
            }
        }
    }
    sink.deferred.text_calls = pending;
    Ok(())
}

fn names_in<'s>(strings: &'s [Bound<'_, PyString>], syntax: NamesInText) -> BTreeSet<&'s str> {
    let strings = || strings.iter().filter_map(|it| it.to_str().ok());
    // In `f"price > @{name}"`, the mark and the name are in different strings.
    let is_split = syntax == NamesInText::Marked && strings().any(|it| it.ends_with('@'));
    strings().flat_map(|it| identifiers(it, if is_split { NamesInText::Bare } else { syntax })).collect()
}

/// The strings in the code, the dependencies, the built-in containers and the attributes that have been keyed.
fn keyed_strings<'py>(sink: &Sink<'_, 'py>) -> PyResult<Vec<Bound<'py, PyString>>> {
    let mut found = Vec::new();
    for (_, task) in sink.tasks.keyed() {
        let mut add = |object: Object<'py>| found.extend(object.cast_into::<PyString>());
        if let Task::Code(function, _) = task {
            nested_codes(function)?.iter().flat_map(constants_without_docstring).for_each(add);
        } else if let Some(value) = task.value().filter(|_| task.definition().is_none()) {
            value.py().check_signals()?;
            add(value.clone());
            value.cast::<PyTuple>().into_iter().flatten().for_each(&mut add);
            value.cast::<PyList>().into_iter().flatten().for_each(&mut add);
            value.cast::<PySet>().into_iter().flatten().for_each(&mut add);
            value.cast::<PyFrozenSet>().into_iter().flatten().for_each(&mut add);
            for entries in value.cast::<PyDict>().ok().cloned().into_iter().chain(instance_dict(value)) {
                dict::entries(&entries).flat_map(|(key, value)| [key, value]).for_each(&mut add);
            }
        }
    }
    Ok(found)
}

/// The function's code, and then all that is nested in it.
pub(crate) fn nested_codes<'py>(function: &Bound<'py, PyFunction>) -> PyResult<Vec<Code<'py>>> {
    function::code(function).map(nested_in)
}

/// The code, and then all that is nested in it.
pub(crate) fn nested_in(code: Code<'_>) -> Vec<Code<'_>> {
    let (mut codes, mut met, mut next) = (vec![code], BTreeSet::new(), 0);
    while let Some(code) = codes.get(next) {
        let children: Vec<_> = code.children().filter(|it| met.insert(it.object().as_ptr())).collect();
        codes.extend(children);
        next += 1;
    }
    codes
}

/// Whether the first constant of a function's code is the place of its docstring.
pub(crate) fn starts_with_docstring(code: &Code<'_>) -> bool {
    match cfg!(Py_3_14) {
        true => code.flags() & CO_HAS_DOCSTRING != 0,
        // It holds `None` if there is no docstring. Comprehensions have no such place.
        false => !code.name().to_string_lossy().starts_with('<'),
    }
}

/// The constants, with those inside tuples.
pub(crate) fn constants_without_docstring<'py>(code: &Code<'py>) -> Vec<Object<'py>> {
    let constants = code.constants().iter().skip(usize::from(starts_with_docstring(code)));
    constants
        .flat_map(|it| it.cast::<PyTuple>().map_or(std::slice::from_ref(it), |items| items.as_slice()))
        .cloned()
        .collect()
}

/// The identifiers that may name a variable. Attributes do not.
pub(crate) fn identifiers(text: &str, syntax: NamesInText) -> impl Iterator<Item = &str> {
    let (needs_mark, mut start) = (syntax == NamesInText::Marked, 0);
    let text = if needs_mark && !text.contains('@') { "" } else { text };
    let is_part = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.split_inclusive(move |letter| !is_part(letter)).filter_map(move |piece| {
        let before = &text[..start];
        start += piece.len();
        let word = piece.trim_end_matches(|letter| !is_part(letter));
        let is_name = word.starts_with(|letter: char| !letter.is_numeric()) && !before.ends_with('.');
        (is_name && (!needs_mark || before.ends_with('@'))).then_some(word)
    })
}
