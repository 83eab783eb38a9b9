//! The text of a function or lambda.

use std::borrow::Cow;
use std::ops::Range;

use livescope_runtime::{Exception, intern};
use livescope_syntax::text::{Definition, Lambda, SourceText};
use pyo3::prelude::*;
use pyo3::types::{PyFunction, PyString};

use super::evidence::Evidence;
use super::literals::has_other_defaults;
use super::origin::Origin;
use crate::cpython::bytecode::{Code, Op};

/// The text that this very function was compiled from. Wrappers are not followed.
///
/// The error is `SourceChanged` if its file has been edited, `SourceUnavailable` if there is no such text,
/// or `LimitExceeded`.
pub fn function_source(function: &Bound<'_, PyFunction>) -> PyResult<Definition> {
    let py = function.py();
    let code = Code::of(&function.getattr(intern!(py, "__code__"))?)?;
    let globals = function.getattr(intern!(py, "__globals__"))?.cast_into().ok();
    Origin::of_code(&code.object, globals)?
        .search(|| describe(&code), |evidence| cut(&code, Some(function), evidence))
}

pub(super) fn describe(code: &Code<'_>) -> String {
    let name = code.object.getattr("co_qualname").map(|name| name.to_string()).unwrap_or_default();
    format!("'{name}' (line {})", code.first_line)
}

/// The definition of `code`, if the evidence supports it. `function` has the defaults.
pub(super) fn cut<'py>(
    code: &Code<'py>,
    function: Option<&Bound<'py, PyFunction>>,
    evidence: &Evidence<'_, 'py>,
) -> PyResult<Option<Definition>> {
    let py = code.object.py();
    let text = &evidence.document.text;
    let is_believed = |name: &str, range: Range<usize>, header: Range<usize>| {
        let header = text.as_str().get(header).unwrap_or_default();
        PyResult::Ok(
            evidence.supports(code, name, &range)?
                && match function.filter(|_| evidence.may_be_edited()) {
                    Some(function) => !has_other_defaults(function, header)?,
                    None => true,
                },
        )
    };
    let own_name = code.object.getattr(intern!(py, "co_name"))?.cast_into::<PyString>()?;
    let own_name = own_name.to_string_lossy();
    if own_name == "<lambda>" {
        if let Some(lambda) = find_lambda(code, text) {
            return Ok(
                is_believed(&own_name, lambda.range(), lambda.range())?.then(|| text.cut_lambda(lambda))
            );
        }
    } else if let Some(block) = text.block_at(code.first_line) {
        let name = normalised(py, block.name())?;
        if is_believed(&name, block.range(), block.header())? {
            return Ok(Some(text.cut_block(&block)));
        } else if name == own_name {
            return Ok(None);
        }
    }
    // The text may be right and still have no definition for this code.
    if !evidence.is_unedited && evidence.supports(code, &own_name, &(0..text.as_str().len()))? {
        let problem = match own_name == "<lambda>" {
            true => "its code has no columns to tell it from the other lambdas of that line",
            false => "the compiler made it, with no def of its own",
        };
        return Err(
            Exception::SourceUnavailable.new_err(py, format!("no source for {}: {problem}", describe(code)))
        );
    }
    Ok(None)
}

/// An identifier as the compiler reads it.
pub(super) fn normalised<'a>(py: Python<'_>, name: &'a str) -> PyResult<Cow<'a, str>> {
    if name.is_ascii() {
        return Ok(name.into());
    }
    Ok(py.import("unicodedata")?.call_method1("normalize", ("NFKC", name))?.extract::<String>()?.into())
}

/// The innermost lambda whose body has the code's instructions.
fn find_lambda<'a>(code: &Code<'_>, text: &'a SourceText) -> Option<&'a Lambda> {
    let candidates = text.lambdas_at(code.first_line);
    if let [only] = candidates {
        return Some(only);
    }
    let spans = || code.instructions().filter(|it| it.op != Op::Frame).filter_map(|it| it.span);
    let (start, end) = (spans().map(|span| span.start).min()?, spans().map(|span| span.end).max()?);
    let (start, end) = (text.offset(start.0, start.1)?, text.offset(end.0, end.1)?);
    let before = candidates.partition_point(|lambda| lambda.range().start < start);
    candidates[..before].iter().rfind(|lambda| lambda.body().start <= start && end <= lambda.body().end)
}
