//! Calls that may hand a library text in which it finds the names of its caller's variables.

use livescope_activity::{Origin, Step, Usage};
use livescope_bytecode::{Argument, Call, Callee};
use livescope_namespace::cpython::{stored, stored_text, text};
use livescope_rules::calls::NamesInText;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyFunction};

use super::reads::Resolved;
use crate::cpython::deferred::text::{TextCall, constants_without_docstring, identifiers, nested_codes};
use crate::cpython::sink::Sink;

/// Notes each such call, for its globals to be keyed later. True if one may name a local variable.
pub(super) fn note_calls<'py>(sink: &mut Sink<'_, 'py>, resolved: &Resolved<'_, 'py>) -> PyResult<bool> {
    let (reads, Some(function)) = (&resolved.analysis.reads, &resolved.scope.function) else {
        return Ok(false);
    };
    let (mut names_local, mut is_all_searched) = (false, false);
    for call in &resolved.analysis.details.calls {
        let syntax = syntax_of(call, resolved).or_else(|| syntax_through_variable(call, resolved));
        let Some(syntax) = syntax else { continue };
        let (mut texts, mut is_computed) = (Vec::new(), call.is_starred);
        for argument in call.arguments.iter().chain(call.keywords.iter().map(|(_, argument)| argument)) {
            match *argument {
                Argument::Literal(literal) => {
                    texts.extend(text(&reads.names().literal(literal).to_object(function.py())?))
                }
                Argument::Read(read) if resolved.value(read).is_some() => {
                    texts.extend(resolved.value(read).and_then(text))
                }
                _ => is_computed = true,
            }
        }
        if !names_local && (!texts.is_empty() || is_computed && !is_all_searched) {
            let (codes, mut candidates) = (nested_codes(function)?, texts.clone());
            if is_computed {
                is_all_searched = true;
                candidates.extend(reads.iter().filter_map(|(read, _)| text(resolved.value(read)?)));
                candidates
                    .extend(codes.iter().flat_map(constants_without_docstring).filter_map(|it| text(&it)));
            }
            let locals: Vec<_> = codes.iter().flat_map(|code| code.variables()).filter_map(text).collect();
            names_local = candidates
                .iter()
                .flat_map(|it| identifiers(it, syntax))
                .any(|name| locals.iter().any(|it| it == name));
        }
        // A method called `query` may be a database connection's.
        if syntax == NamesInText::Marked && texts.iter().any(|it| it.to_lowercase().contains("from")) {
            let (function, texts, syntax) = (function.clone(), texts.clone(), NamesInText::Tables);
            let call = TextCall { owner: sink.node(), function, syntax, texts, is_computed };
            sink.deferred.text_calls.calls.push(call);
        }
        let call = TextCall { owner: sink.node(), function: function.clone(), syntax, texts, is_computed };
        sink.deferred.text_calls.calls.push(call);
    }
    Ok(names_local)
}

fn syntax_of(call: &Call, resolved: &Resolved<'_, '_>) -> Option<NamesInText> {
    let (analysis, reads) = (resolved.analysis, &resolved.analysis.reads);
    let read = match call.callee {
        Callee::Read(read) => read,
        Callee::Method(name) => return NamesInText::of(analysis.text(name), || None),
        _ => return None,
    };
    let import = match reads[reads[read].step.base().unwrap_or(read)].step {
        Step::Variable(variable) => match reads[variable].origin {
            Origin::Import(index) => Some(&reads.imports()[index]),
            _ => None,
        },
        _ => None,
    };
    let function = resolved
        .value(read)
        .filter(|it| it.is_instance_of::<PyFunction>() || it.is_instance_of::<PyCFunction>());
    // What the function imports itself need not be loaded, so that goes by how it is written.
    let module = || import.map(|it| it.module.clone()).or_else(|| stored_text(function?, "__module__"));
    let written = match reads[read].step {
        Step::Attribute { name, .. } => Some(name),
        _ => import.and_then(|import| import.member),
    };
    match written {
        Some(name) => NamesInText::of(analysis.text(name), module),
        // A plain function called `query` is no method of a frame.
        None => {
            if let Some(method) = resolved.value(read).filter(|it| livescope_runtime::is_method(it)) {
                return NamesInText::of(&stored_text(&stored(method, "__func__")?, "__name__")?, || None);
            }
            let name = function?.getattr(livescope_runtime::intern!(function?.py(), "__name__")).ok()?;
            NamesInText::of(name.extract().ok()?, module).filter(|syntax| *syntax != NamesInText::Marked)
        }
    }
}

/// `q = frame.query; q(text)`: a variable that is called may hold any method that the function has set aside.
fn syntax_through_variable(call: &Call, resolved: &Resolved<'_, '_>) -> Option<NamesInText> {
    let (analysis, reads) = (resolved.analysis, &resolved.analysis.reads);
    let Callee::Read(callee) = call.callee else { return None };
    let Step::Variable(variable) = reads[callee].step else { return None };
    if matches!(reads[variable].origin, Origin::Global | Origin::Outer | Origin::Import(_)) {
        return None;
    }
    let set_aside = reads.iter().filter_map(|(_, read)| match read.step {
        Step::Attribute { name, .. } if matches!(read.usage, Usage::Aliased | Usage::Escapes) => Some(name),
        _ => None,
    });
    let mut names = set_aside.chain(analysis.details.attributes.iter().copied());
    names.find_map(|name| NamesInText::of(analysis.text(name), || None))
}
