//! Finding the `def` or lambda of a code object in a text.

use std::borrow::Cow;
use std::ops::Range;

use livescope_bytecode::cpython::positions;
use livescope_runtime::code::Code;
use livescope_runtime::{Exception, function};
use livescope_syntax::text::{Definition, Lambda, SourceText};
use pyo3::prelude::*;
use pyo3::types::PyFunction;

use super::candidate::Candidate;
use super::literals::has_other_defaults;

/// The definition of `code`, if the candidate is verified to contain it. `function` supplies the defaults to
/// compare.
pub(super) fn find_definition<'py>(
    code: &Code<'py>,
    function: Option<&Bound<'py, PyFunction>>,
    candidate: &Candidate<'_, 'py>,
) -> PyResult<Option<Definition>> {
    let (py, text) = (code.object().py(), &candidate.document.text);
    let has_defaults = |it: &&Bound<'py, PyFunction>| {
        function::defaults(it).is_some() || function::keyword_defaults(it).is_some()
    };
    let is_proved = |name: &str, header: Range<usize>| {
        PyResult::Ok(
            candidate.compiles_to(name, code)?
                && match function.filter(|it| has_defaults(it) && candidate.may_be_edited()) {
                    Some(function) => {
                        !has_other_defaults(function, text.as_str().get(header).unwrap_or_default())?
                    }
                    None => true,
                },
        )
    };
    let own_name = code.name();
    let own_name = own_name.to_string_lossy();
    if own_name == "<lambda>" {
        if let Some(lambda) = find_lambda(code, text)? {
            return Ok(is_proved(&own_name, lambda.range())?.then(|| text.cut_lambda(lambda)));
        }
    } else if let Some(block) = text.block_at(code.first_line()) {
        let name = normalised(py, block.name())?;
        if is_proved(&name, block.header())? {
            return Ok(Some(text.cut_block(&block)));
        } else if name == own_name {
            return Ok(None);
        }
    }
    // The text may be right and still have no definition for this code.
    if candidate.compiles_to(&own_name, code)? {
        let problem = match own_name == "<lambda>" {
            true => "its code has no columns to tell it from the other lambdas of that line",
            false => "the compiler made it, with no def of its own",
        };
        let message = format!("no source for {}: {problem}", describe(code));
        return Err(Exception::SourceUnavailable.new_err(py, message));
    }
    Ok(None)
}

/// How messages name a code object.
pub(super) fn describe(code: &Code<'_>) -> String {
    format!("'{}' (line {})", code.qualified_name().to_string_lossy(), code.first_line())
}

/// An identifier after the compiler's Unicode normalisation (NFKC).
pub(super) fn normalised<'a>(py: Python<'_>, name: &'a str) -> PyResult<Cow<'a, str>> {
    if name.is_ascii() {
        return Ok(name.into());
    }
    Ok(py.import("unicodedata")?.call_method1("normalize", ("NFKC", name))?.extract::<String>()?.into())
}

/// The innermost lambda whose body has the code's instructions.
fn find_lambda<'a>(code: &Code<'_>, text: &'a SourceText) -> PyResult<Option<&'a Lambda>> {
    let on_line = text.lambdas_at(code.first_line());
    if let [only] = on_line {
        return Ok(Some(only));
    }
    let spans = positions(code.object())?;
    let start = spans.iter().map(|span| span.start).min().and_then(|it| text.offset(it.line, it.column));
    let end = spans.iter().map(|span| span.end).max().and_then(|it| text.offset(it.line, it.column));
    Ok(start.zip(end).and_then(|(start, end)| {
        let before = on_line.partition_point(|lambda| lambda.range().start < start);
        on_line[..before].iter().rfind(|lambda| lambda.body().start <= start && end <= lambda.body().end)
    }))
}
