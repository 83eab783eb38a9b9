//! `livescope signature`.

use livescope::inspect::cpython::signature;
use pyo3::prelude::*;
use serde::Serialize;

use crate::Verdict;
use crate::arguments::Signature;
use crate::failure::Failure;
use crate::output::Output;
use crate::target::{Member, Target};
use crate::text::{NAME, escape, json, lossy};

#[derive(Serialize)]
struct Report {
    function: String,
    signature: String,
    parameters: Vec<Parameter>,
    returns: Option<String>,
}

#[derive(Serialize)]
struct Parameter {
    name: String,
    kind: String,
    default: Option<String>,
    annotation: Option<String>,
}

pub fn run(target: &Target<'_>, options: &Signature, output: &mut Output<'_>) -> Result<Verdict, Failure> {
    let members = target.members()?;
    for member in &members {
        let report = report(member).map_err(|error| member.failure(error))?;
        if options.json {
            output.line(json(&report))?;
        } else if target.is_group() || members.len() > 1 {
            output.line(format!(
                "{NAME}{}{NAME:#}{}",
                escape(&report.function),
                escape(&report.signature)
            ))?;
        } else {
            output.line(escape(&report.signature))?;
        }
    }
    Ok(Verdict::Clean)
}

fn report(member: &Member<'_>) -> PyResult<Report> {
    let py = member.callable.py();
    let signature = signature(&member.callable)?;
    let (empty, repr) = (signature.getattr("empty")?, py.import("builtins")?.getattr("repr")?);
    let format_annotation = py.import("inspect")?.getattr("formatannotation")?;
    let spell = |value: Bound<'_, PyAny>, format: &Bound<'_, PyAny>| -> PyResult<_> {
        Ok(if value.is(&empty) { None } else { Some(lossy(&format.call1((value.unbind(),))?.str()?)) })
    };
    let mut parameters = Vec::new();
    for parameter in signature.getattr("parameters")?.call_method0("values")?.try_iter()? {
        let parameter = parameter?;
        parameters.push(Parameter {
            name: parameter.getattr("name")?.extract()?,
            kind: parameter.getattr("kind")?.getattr("name")?.extract()?,
            default: spell(parameter.getattr("default")?, &repr)?,
            annotation: spell(parameter.getattr("annotation")?, &format_annotation)?,
        });
    }
    let returns = spell(signature.getattr("return_annotation")?, &format_annotation)?;
    Ok(Report { function: member.name.clone(), signature: lossy(&signature.str()?), parameters, returns })
}
