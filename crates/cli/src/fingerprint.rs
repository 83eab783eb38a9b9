//! `livescope fingerprint`.

use std::fs;
use std::path::Path;

use livescope::manifest::{Manifest, diff};
use livescope::snapshot::cpython::{Options, Snapshot};
use pyo3::prelude::*;

use crate::Verdict;
use crate::arguments::Fingerprint;
use crate::failure::{Failure, warn};
use crate::output::Output;
use crate::target::Target;
use crate::text::escape;
use crate::values::short_path;

pub fn run(target: &Target<'_>, options: &Fingerprint, output: &mut Output<'_>) -> Result<Verdict, Failure> {
    // Read first: both options may name one file.
    let old = options.against.as_deref().map(read).transpose()?;
    let mut new = manifest(target)?;
    if let Some(path) = &options.manifest {
        fs::write(path, new.to_json() + "\n")
            .map_err(|error| Failure::Explained(format!("cannot write {}: {error}", path.display())))?;
    }
    output.line(new.fingerprint.to_string())?;
    for dependency in new.opaque() {
        let why = dependency.opaque.as_deref().unwrap_or_default();
        warn(&format!(
            "this fingerprint equals no other, because it cannot see all of {} in {}: {why}",
            dependency.name, dependency.owner
        ));
    }
    for file in new.owners.iter_mut().filter_map(|owner| owner.file.as_mut()).filter(|_| old.is_some()) {
        *file = short_path(target.py(), file);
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
/// A module or a property has several definitions, so it is keyed as a synthetic module that holds only those.
pub fn manifest(target: &Target<'_>) -> Result<Manifest, Failure> {
    let py = target.py();
    let mut options = Options::default();
    options.quiet = true;
    let subject = match &target.definitions()?[..] {
        [only] if !target.object.is_instance_of::<PyModule>() => only.callable.clone(),
        definitions => {
            let home = if target.is_group() { &target.object } else { &target.module };
            let home_name: String = home.getattr("__name__")?.extract()?;
            let group = PyModule::new(py, target.name.as_ref().unwrap_or(&home_name))?;
            definitions.iter().try_for_each(|it| group.dict().set_item(&it.name, &it.callable))?;
            // Without this, the definitions of an installed package would be keyed only by their names.
            options.follow = vec![home_name];
            group.into_any()
        }
    };
    let snapshot =
        Snapshot::take(&subject, options).map_err(|error| Failure::during(py, &target.text, error))?;
    Ok(snapshot.manifest().clone())
}
