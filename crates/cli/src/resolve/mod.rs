//! `livescope resolve`.

mod annotate;
mod chains;
mod flow;
mod json;
mod table;

use livescope::inspect::cpython::Callee;
use livescope::live_values::cpython::{Options, Resolution, resolve};
use livescope_runtime::code::Code;
use livescope_runtime::function;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Assignment, Resolve};
use crate::failure::{Failure, print_error};
use crate::output::Output;
use crate::target::{Member, Target};
use crate::text::{HEADING, QUIET, escape, lossy};
use crate::values::{location, short_path};
use crate::{Verdict, nearest};

pub fn run(target: &Target<'_>, options: &Resolve, output: &mut Output<'_>) -> Result<Verdict, Failure> {
    let py = target.py();
    let members = target.members()?;
    let codes = members.iter().map(code_of).collect::<Result<Vec<_>, _>>()?;
    let values = evaluate_arguments(target, &options.args, &codes)?;

    let mut faults = Vec::new();
    for (index, (member, code)) in members.iter().zip(&codes).enumerate() {
        let args = PyDict::new(py);
        for (name, value) in values.iter().filter(|(name, _)| code.parameters().find(name).is_some()) {
            args.set_item(name, value)?;
        }
        let mut settings = Options::default();
        settings.args = Some(args.into_mapping());
        settings.evaluate = options.evaluate;
        let resolution = resolve(&member.callable, &settings).map_err(|error| member.failure(error))?;

        if options.json {
            output.line(json::line(py, &resolution)?)?;
        } else {
            if index > 0 {
                output.line("")?;
            }
            print_for_people(member, &resolution, options, output)?;
        }
        if options.check {
            faults.extend(chains::faults(py, &resolution)?);
        }
    }
    faults.iter().for_each(|fault| print_error(fault));
    Ok(if faults.is_empty() { Verdict::Clean } else { Verdict::Found })
}

fn print_for_people(
    member: &Member<'_>,
    resolution: &Resolution,
    options: &Resolve,
    output: &mut Output<'_>,
) -> Result<(), Failure> {
    let py = member.callable.py();
    let (file, line) = location(resolution.function(py))?;
    let (name, file) = (escape(&member.name), escape(&short_path(py, &file)));
    output.line(format!("{HEADING}{name}{HEADING:#}  {QUIET}{file}:{line}{QUIET:#}"))?;

    let chains = chains::longest(py, resolution)?;
    match resolution.analysis().parsed(py).map(|parsed| parsed.written()) {
        Ok(Some(definition)) if options.annotate => {
            let blocks = if options.flow {
                flow::labels(resolution.analysis(), output.columns())
            } else {
                Ok(Vec::new())
            };
            let blocks = blocks.map_err(|error| Failure::Explained(format!("{name}: {error}")))?;
            return output.line(annotate::render(definition, &chains, blocks, output.columns()));
        }
        Ok(_) => {}
        Err(error) => {
            let why = escape(&lossy(&error.value(py).str()?));
            output.line(format!("  {QUIET}from the bytecode: {why}{QUIET:#}"))?;
        }
    }
    output.line(table::render(&chains, output.columns()))
}

fn code_of<'py>(member: &Member<'py>) -> Result<Code<'py>, Failure> {
    let callee = Callee::of(&member.callable, true).map_err(|error| member.failure(error))?;
    Ok(function::code(&callee.function)?)
}

/// The value of each `--arg`. Each must name a parameter of at least one of the functions.
fn evaluate_arguments<'py>(
    target: &Target<'py>,
    assignments: &[Assignment],
    codes: &[Code<'py>],
) -> Result<Vec<(String, Bound<'py, PyAny>)>, Failure> {
    let py = target.py();
    let eval = py.import("builtins")?.getattr("eval")?;
    let evaluate = |Assignment { name, expression }: &Assignment| {
        if codes.iter().all(|code| code.parameters().find(name).is_none()) {
            let parameters = codes.iter().flat_map(|code| code.parameters().all);
            let hint = nearest::hint(name, parameters.map(ToString::to_string));
            return Err(Failure::Explained(format!("{} has no parameter '{name}'{hint}", target.text)));
        }
        // Separate locals keep a `:=` from changing the module's globals.
        let value = eval.call1((expression, target.module.getattr("__dict__")?, PyDict::new(py)));
        Ok((
            name.clone(),
            value.map_err(|error| Failure::during(py, format!("--arg {name}={expression}"), error))?,
        ))
    };
    assignments.iter().map(evaluate).collect()
}
