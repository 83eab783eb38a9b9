//! `livescope fingerprint`.

use std::fs;
use std::path::Path;

use livescope::snapshot::cpython::{Options, Snapshot};
use livescope::snapshot::{Manifest, diff};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyType};

use crate::Verdict;
use crate::arguments::Fingerprint;
use crate::failure::{Failure, warn};
use crate::output::Output;
use crate::target::Target;
use crate::text::escape;

pub fn run(target: &Target<'_>, options: &Fingerprint, output: &mut Output<'_>) -> Result<Verdict, Failure> {
    // Read first: both options may name one file.
    let old = options.against.as_deref().map(read).transpose()?;
    let new = manifest(target)?;
    if let Some(path) = &options.manifest {
        fs::write(path, new.to_json() + "\n")
            .map_err(|error| Failure::Explained(format!("cannot write {}: {error}", path.display())))?;
    }
    output.line(new.fingerprint.to_string())?;
    for dependency in new.opaque() {
        let why = dependency.opaque.as_deref().unwrap_or_default();
        warn(&format!(
            "the fingerprint cannot see all of {} in {}: {why}",
            dependency.name, dependency.owner
        ));
    }
    let changes = old.map(|old| diff(&old, &new)).unwrap_or_default();
    for change in &changes {
        output.line(escape(&change.to_string()))?;
    }
    Ok(if changes.is_empty() { Verdict::Clean } else { Verdict::Found })
}

fn read(path: &Path) -> Result<Manifest, Failure> {
    let failure = |why: String| Failure::Explained(format!("cannot read {}: {why}", path.display()));
    let text = fs::read_to_string(path).map_err(|error| failure(error.to_string()))?;
    Manifest::from_json(&text).map_err(|error| failure(error.to_string()))
}

/// The manifest that `livescope.snapshot` gives for a function or class.
///
/// A module or a property is several functions, so it is taken as a class that has them for members.
pub fn manifest(target: &Target<'_>) -> Result<Manifest, Failure> {
    let py = target.py();
    let mut options = Options::default();
    let mut subject = target.object.clone();
    if !subject.is_instance_of::<PyType>() {
        let members = target.members()?;
        match &members[..] {
            [only] if !target.is_group() => subject = only.callable.clone(),
            _ => {
                let module = if target.is_group() { &target.object } else { &target.module };
                let module: String = module.getattr("__name__")?.extract()?;
                let body = members.iter().map(|member| (&member.name, &member.callable)).into_py_dict(py)?;
                body.set_item("__module__", &module)?;
                let name = target.name.as_ref().unwrap_or(&module);
                subject = py.get_type::<PyType>().call1((name, (), body))?;
                // Those of an installed package would otherwise count by name alone.
                options.follow = vec![module];
            }
        }
    }
    let snapshot =
        Snapshot::take(&subject, options).map_err(|error| Failure::during(py, &target.text, error))?;
    Ok(snapshot.manifest().clone())
}
