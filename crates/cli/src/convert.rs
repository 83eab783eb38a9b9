//! `livescope convert`.

use livescope::convert::cpython::converted_trees;
use livescope::inspect::cpython::Callee;
use livescope::syntax::cpython::to_ast;
use pyo3::prelude::*;

use crate::Verdict;
use crate::arguments::Convert;
use crate::failure::Failure;
use crate::output::Output;
use crate::target::{Member, Target};
use crate::text::{escape, lossy};

pub fn run(target: &Target<'_>, options: &Convert, output: &mut Output<'_>) -> Result<Verdict, Failure> {
    let mut texts = Vec::new();
    for member in &target.members()? {
        texts.extend(definitions(member, options).map_err(|error| member.failure(error))?);
    }
    texts.join("\n\n").lines().try_for_each(|line| output.line(escape(line)))?;
    Ok(Verdict::Clean)
}

fn definitions(member: &Member<'_>, options: &Convert) -> PyResult<Vec<String>> {
    let py = member.callable.py();
    let unparse = py.import("ast")?.getattr("unparse")?;
    let trees = converted_trees(&Callee::of(&member.callable, true)?.function, options.pieces)?;
    trees
        .iter()
        .map(|tree| Ok(lossy(&unparse.call1((to_ast(py, tree, |_, _, _| Ok(()))?,))?.str()?)))
        .collect()
}
