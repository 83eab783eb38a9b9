//! `livescope resolve`.

mod annotate;
mod chains;
mod json;
mod table;

use livescope::inspect::cpython::Callee;
use livescope::live_values::cpython::{Options, Resolution, resolve};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFunction};

use crate::arguments::{Assignment, Resolve};
use crate::failure::{Failure, complain};
use crate::output::Output;
use crate::target::{Member, Target};
use crate::text::{HEADING, QUIET, escape, lossy};
use crate::values::{location, short_path};
use crate::{Verdict, nearest};

pub fn run(target: &Target<'_>, options: &Resolve, output: &mut Output<'_>) -> Result<Verdict, Failure> {
    let py = target.py();
    let members = target.members()?;
    let parameters = members.iter().map(parameter_names).collect::<Result<Vec<_>, _>>()?;
    let values = evaluate_arguments(target, &options.args, &parameters.concat())?;

    let mut faults = Vec::new();
    for (index, (member, parameters)) in members.iter().zip(&parameters).enumerate() {
        let args = PyDict::new(py);
        for (name, value) in values.iter().filter(|(name, _)| is_among(name, parameters)) {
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
            print_for_people(member, &resolution, options.annotate, output)?;
        }
        if options.check {
            faults.extend(chains::faults(py, &resolution)?);
        }
    }
    faults.iter().for_each(|fault| complain(fault));
    Ok(if faults.is_empty() { Verdict::Clean } else { Verdict::Found })
}

fn print_for_people(
    member: &Member<'_>,
    resolution: &Resolution,
    annotate: bool,
    output: &mut Output<'_>,
) -> Result<(), Failure> {
    let py = member.callable.py();
    let (file, line) = location(resolution.function(py))?;
    let (name, file) = (escape(&member.name), escape(&short_path(py, &file)));
    output.line(format!("{HEADING}{name}{HEADING:#}  {QUIET}{file}:{line}{QUIET:#}"))?;

    let chains = chains::longest(py, resolution)?;
    match resolution.definition(py) {
        Ok(definition) if annotate => {
            return output.line(annotate::render(&definition, &chains, output.columns()));
        }
        Ok(_) => {}
        Err(error) => {
            let why = escape(&lossy(&error.value(py).str()?));
            output.line(format!("  {QUIET}from the bytecode: {why}{QUIET:#}"))?;
        }
    }
    output.line(table::render(&chains, output.columns()))
}

fn parameter_names(member: &Member<'_>) -> Result<Vec<String>, Failure> {
    let callee = Callee::of(&member.callable, true).map_err(|error| member.failure(error))?;
    Ok(parameters_of(&callee.function)?)
}

fn parameters_of(function: &Bound<'_, PyFunction>) -> PyResult<Vec<String>> {
    let code = function.getattr("__code__")?;
    let number = |field| code.getattr(field)?.extract::<usize>();
    let starred = number("co_flags")? & (pyo3::ffi::CO_VARARGS | pyo3::ffi::CO_VARKEYWORDS) as usize;
    let mut names: Vec<String> = code.getattr("co_varnames")?.extract()?;
    names.truncate(number("co_argcount")? + number("co_kwonlyargcount")? + starred.count_ones() as usize);
    Ok(names)
}

/// A private parameter is written `__x` and stored as `_Class__x`.
fn is_among(name: &str, parameters: &[String]) -> bool {
    let is_mangled =
        |stored: &str| name.starts_with("__") && stored.starts_with('_') && stored.ends_with(name);
    parameters.iter().any(|stored| stored == name || is_mangled(stored))
}

/// The value of each `--arg`. Each must name a parameter of at least one of the functions.
fn evaluate_arguments<'py>(
    target: &Target<'py>,
    assignments: &[Assignment],
    parameters: &[String],
) -> Result<Vec<(String, Bound<'py, PyAny>)>, Failure> {
    let py = target.py();
    let eval = py.import("builtins")?.getattr("eval")?;
    let evaluate = |Assignment { name, expression }: &Assignment| {
        if !is_among(name, parameters) {
            let hint = nearest::hint(name, parameters.iter().cloned());
            return Err(Failure::Explained(format!("{} has no parameter '{name}'{hint}", target.text)));
        }
        // With locals of its own, a `:=` leaves the module as it was.
        let value = eval.call1((expression, target.module.getattr("__dict__")?, PyDict::new(py)));
        Ok((
            name.clone(),
            value.map_err(|error| Failure::during(py, format!("--arg {name}={expression}"), error))?,
        ))
    };
    assignments.iter().map(evaluate).collect()
}
