//! Comparing live code with what a text compiles to.

use livescope_runtime::code::{CELL, Code, FREE, LOCAL};
use livescope_runtime::intern;
use livescope_syntax::Constant;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCode, PyFrozenSet, PySlice, PyString, PyTuple};
use smallvec::SmallVec;

use crate::marshal::{Extent, Marshalled, StoredCode, Value};

/// The flags that the text decides. `types.coroutine` sets another.
const FLAGS_FROM_TEXT: i32 =
    ffi::CO_VARARGS | ffi::CO_VARKEYWORDS | ffi::CO_GENERATOR | ffi::CO_COROUTINE | ffi::CO_ASYNC_GENERATOR;

/// Whether `compiled` has a code object called `name` that equals `live`, apart from its name and file.
///
/// Instructions, positions, variables and constants must be equal, in nested code too. Unlike `==`, this treats
/// equal NaNs as equal, does not recurse and runs no user code.
pub(super) fn has_code(compiled: &Marshalled, name: &str, live: &Code<'_>) -> PyResult<bool> {
    for stored in compiled.codes_at(live.first_line() as i32, live.line_table()) {
        let mut comparison = Comparison { compiled, pending: SmallVec::new() };
        if compiled.bytes(stored.name) == name.as_bytes() && comparison.run(stored, live)? {
            return Ok(true);
        }
    }
    Ok(false)
}

struct Comparison<'a, 'py> {
    compiled: &'a Marshalled,
    /// Containers and code that are yet to be compared.
    pending: SmallVec<[(Value, Bound<'py, PyAny>); 4]>,
}

impl<'py> Comparison<'_, 'py> {
    fn run(&mut self, stored: &StoredCode, live: &Code<'py>) -> PyResult<bool> {
        let mut is_same = self.code(stored, live)?;
        while is_same && let Some((stored, live)) = self.pending.pop() {
            is_same = self.container(stored, live)?;
        }
        Ok(is_same)
    }

    fn code(&mut self, stored: &StoredCode, live: &Code<'py>) -> PyResult<bool> {
        let (compiled, parameters) = (self.compiled, live.parameters());
        let (Value::Tuple(constants), Value::Tuple(names)) = (stored.constants, stored.names) else {
            return Ok(false);
        };
        let counts = [parameters.positional.len(), parameters.positional_only, parameters.keyword_only.len()];
        // `code.replace` keeps only these bits.
        let kind = |bits: &u8| bits & (LOCAL | CELL | FREE);
        Ok(stored.parameter_counts == counts.map(|count| count as i32)
            && (stored.flags ^ live.flags()) & FLAGS_FROM_TEXT == 0
            && stored.first_line == live.first_line() as i32
            && compiled.bytes(stored.line_table) == live.line_table()
            && compiled.bytes(stored.exception_table) == live.exception_table()
            && compiled
                .bytes(stored.variable_kinds)
                .iter()
                .map(kind)
                .eq(live.variable_kinds().iter().map(kind))
            && compiled.bytes(stored.instructions) == live.bytecode()?.as_bytes()
            && self.items(stored.variables, live.variables())?
            && self.items(names, live.names())?
            && self.items(constants, live.constants())?)
    }

    fn items(&mut self, stored: Extent, live: &[Bound<'py, PyAny>]) -> PyResult<bool> {
        let stored = self.compiled.items(stored);
        for (&stored, live) in stored.iter().zip(live) {
            let is_same = if let Value::Str(stored) = stored
                && let Some(live) = live.cast_exact::<PyString>().ok().and_then(|text| text.to_str().ok())
            {
                self.compiled.bytes(stored) == live.as_bytes()
            } else if let Some(literal) = self.compiled.literal(stored) {
                literal == Constant::of(live)?
            } else {
                self.pending.push((stored, live.clone()));
                true
            };
            if !is_same {
                return Ok(false);
            }
        }
        Ok(stored.len() == live.len())
    }

    fn container(&mut self, stored: Value, live: Bound<'py, PyAny>) -> PyResult<bool> {
        let py = live.py();
        match stored {
            Value::Code(index) if live.is_exact_instance_of::<PyCode>() => {
                self.code(self.compiled.code(index), &Code::cast(live)?)
            }
            Value::Tuple(items) if live.is_exact_instance_of::<PyTuple>() => {
                self.items(items, live.cast::<PyTuple>()?.as_slice())
            }
            Value::Slice(parts) if live.is_exact_instance_of::<PySlice>() => {
                let [start, stop, step] = [intern!(py, "start"), intern!(py, "stop"), intern!(py, "step")]
                    .map(|it| live.getattr(it));
                self.items(parts, &[start?, stop?, step?])
            }
            Value::FrozenSet(items) if live.is_exact_instance_of::<PyFrozenSet>() => {
                let mut members = live.try_iter()?.map(|it| live_parts(it?)).collect::<PyResult<Vec<_>>>()?;
                let most = members.iter().map(Vec::len).max().unwrap_or(0);
                let mut stored: Vec<_> = self
                    .compiled
                    .items(items)
                    .iter()
                    .map(|&it| stored_parts(self.compiled, it, most))
                    .collect();
                members.sort_unstable();
                stored.sort_unstable();
                Ok(stored.into_iter().eq(members.into_iter().map(Some)))
            }
            _ => Ok(false),
        }
    }
}

/// The members of a set have no order, so each is flattened into parts that can be sorted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Literal(Constant),
    TupleOf(usize),
}

fn live_parts(member: Bound<'_, PyAny>) -> PyResult<Vec<Part>> {
    let (mut parts, mut pending) = (Vec::new(), vec![member]);
    while let Some(value) = pending.pop() {
        parts.push(match value.cast_exact::<PyTuple>() {
            Ok(tuple) => {
                pending.extend(tuple);
                Part::TupleOf(tuple.len())
            }
            Err(_) => Part::Literal(Constant::of(&value)?),
        });
    }
    Ok(parts)
}

/// `None` if it has more than `most` parts, or one that the compiler never puts in a set.
fn stored_parts(compiled: &Marshalled, member: Value, most: usize) -> Option<Vec<Part>> {
    let (mut parts, mut pending) = (Vec::new(), vec![member]);
    while let Some(value) = pending.pop() {
        parts.push(match value {
            _ if parts.len() == most => return None,
            Value::Tuple(items) => {
                pending.extend(compiled.items(items));
                Part::TupleOf(compiled.items(items).len())
            }
            _ => Part::Literal(compiled.literal(value)?),
        });
    }
    Some(parts)
}
