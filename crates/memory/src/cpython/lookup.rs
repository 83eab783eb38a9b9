//! Finding an entry for a call, replaying it, and saying why there is none.

use std::path::{Path, PathBuf};

use livescope_manifest::{Manifest, diff};
use livescope_observe::cpython::generators::Dependence;
use livescope_observe::cpython::{changes, with_progress};
use livescope_observe::{Content, is_observing, unobserved};
use livescope_runtime::catch_user_error;
use pyo3::prelude::*;

use super::arguments::Parts;
use super::call::CallKey;
use super::generators::FinalStates;
use super::{Object, definitions};
use crate::entry::{CHANGES, Entry, MANIFEST, OUTPUT};
use crate::store::{STATE_DIGITS, entry_folders, hex, name_of, rewrite_record, sort_newest_first};

/// A miss checks no more entries of its key than this.
const MAX_CANDIDATES: usize = 32;

/// A record is written again if that spares later processes hashing this much.
const REFRESH_BYTES: u64 = 1 << 20;

const DAMAGED: &str = "the stored entry is damaged";

pub(super) struct Hit {
    pub folder: PathBuf,
    entry: Entry,
}

/// The start of the name of an entry that needs these states of the generators.
pub(super) fn state_prefix(dependence: Dependence) -> String {
    hex(&[dependence.generators]) + &hex(&dependence.digest[..STATE_DIGITS / 2 - 1])
}

impl CallKey {
    pub fn find(&mut self, is_valid: &Object<'_>) -> PyResult<Option<Hit>> {
        for folder in self.candidates(is_valid.py())? {
            if let Some(entry) = Entry::read(&folder)
                && self.objections(&folder, &entry, is_valid, 1)?.is_empty()
            {
                return Ok(Some(Hit { folder, entry }));
            }
        }
        Ok(None)
    }

    /// A function that draws has an entry for each state that it was called in. Names sort these out unread.
    fn candidates(&self, py: Python<'_>) -> PyResult<Vec<PathBuf>> {
        let function = self.function.get();
        let mut folders = entry_folders(&function.folder.key_folder(&self.digest));
        if folders.len() > 1 && !function.settings.trusted.contains(livescope_observe::Kind::Random) {
            let used = folders.iter().filter_map(|folder| u8::from_str_radix(&name_of(folder)[..2], 16).ok());
            let used: std::collections::BTreeSet<_> = used.collect();
            let prefixes =
                used.into_iter().map(|generators| Dependence::now(py, generators).map(state_prefix));
            let prefixes = prefixes.collect::<PyResult<Vec<_>>>()?;
            folders.retain(|folder| prefixes.iter().any(|prefix| name_of(folder).starts_with(prefix)));
        }
        sort_newest_first(&mut folders);
        folders.truncate(MAX_CANDIDATES);
        Ok(folders)
    }

    /// Up to about `limit` reasons why an entry of this key is no hit.
    fn objections(
        &mut self,
        folder: &Path,
        entry: &Entry,
        is_valid: &Object<'_>,
        limit: usize,
    ) -> PyResult<Vec<String>> {
        let py = is_valid.py();
        let changes = changes(py, &entry.trace, self.function.get().settings.trusted, limit)?;
        if !changes.is_empty() {
            return Ok(changes);
        }
        let is_at = |content: &Content, name| {
            with_progress(py, |progress| content.is_at(&folder.join(name), progress))
        };
        let objection = if !is_at(&entry.output, OUTPUT)?
            || entry.changes.map_or(Ok(false), |(it, _)| is_at(&it, CHANGES).map(|ok| !ok))?
        {
            self.damage = Some(DAMAGED.into());
            DAMAGED
        } else if !is_valid.is_none() && !is_valid.call1((self.entry_id(folder),))?.is_truthy()? {
            "cache_validation_callback rejected the stored result"
        } else if !entry.definitions.is_empty()
            && !definitions::are_current(py, &entry.definitions, self.snapshot(py)?.get())?
        {
            "the stored result refers to a class or function of another module"
        } else {
            return Ok(Vec::new());
        };
        Ok(vec![objection.into()])
    }

    /// Gives the result, after repeating the run's effects. `None` if the entry turns out not to load.
    pub fn replay<'py>(&mut self, mut hit: Hit, load: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        let py = load.py();
        let trusted = self.function.get().settings.trusted;
        let (result, states) = match catch_user_error(py, unobserved(|| self.load(&hit, load)))? {
            Ok(Some(loaded)) => loaded,
            Ok(None) => return Ok(None),
            Err(error) => {
                self.damage = Some(error.to_string());
                return Ok(None);
            }
        };
        if !trusted.contains(livescope_observe::Kind::Files)
            && (is_observing() || hit.entry.trace.has_file_bytes(REFRESH_BYTES))
        {
            let trace = &mut hit.entry.trace;
            if with_progress(py, |progress| trace.refresh(progress))? >= REFRESH_BYTES {
                let _ = rewrite_record(&hit.folder, &hit.entry); // a store may be read-only
            }
        }
        hit.entry.trace.replay();
        states.restore(py, &hit.entry.trace, trusted)?;
        Ok(Some(result))
    }

    fn load<'py>(
        &mut self,
        hit: &Hit,
        load: &Object<'py>,
    ) -> PyResult<Option<(Object<'py>, FinalStates<'py>)>> {
        let py = load.py();
        let Some(states) = FinalStates::load(py, &hit.entry.generators, || self.snapshot(py))? else {
            return Ok(None);
        };
        let Some((_, shape)) = hit.entry.changes else {
            return Ok(Some((load.call1((self.entry_id(&hit.folder),))?, states)));
        };
        let parts = Parts::of(self.objects.bind(py))?;
        if parts.shape != shape {
            return Ok(None);
        }
        Ok(Some((parts.replay(py, &hit.folder.join(CHANGES))?, states)))
    }

    pub fn explain(&mut self, is_valid: &Object<'_>) -> PyResult<Vec<String>> {
        let py = is_valid.py();
        if self.find(is_valid)?.is_some() {
            return Ok(Vec::new());
        }
        let (snapshot, function) = (self.snapshot(py)?, self.function.clone_ref(py));
        let (manifest, function) = (snapshot.get().inner.manifest(), function.get());
        if snapshot.get().is_blind() {
            let why = |it: &livescope_manifest::Dependency| {
                format!(
                    "{} (in {}): the key cannot see into {}",
                    it.name,
                    it.owner,
                    it.opaque.as_deref().unwrap_or_default()
                )
            };
            return Ok(manifest.opaque().map(why).collect());
        }
        let newest = |key: Option<_>| {
            let mut folders = entry_folders(&function.folder.key_folder(&key?));
            sort_newest_first(&mut folders);
            folders.into_iter().next()
        };
        if let Some(folder) = newest(Some(self.digest)) {
            return match Entry::read(&folder) {
                Some(entry) => self.objections(&folder, &entry, is_valid, usize::MAX),
                None => Ok(vec![DAMAGED.into()]),
            };
        }
        let differences = |folder: &Path| {
            let old = std::fs::read_to_string(folder.join(MANIFEST))
                .ok()
                .and_then(|text| Manifest::from_json(&text).ok());
            old.map(|old| diff(&old, manifest)).unwrap_or_default()
        };
        let mut reasons = Vec::new();
        if let Some(folder) = newest(function.folder.last_key(&function.origin, Some(&self.arguments(py)?))) {
            reasons.extend(differences(&folder).iter().map(ToString::to_string));
            if reasons.is_empty() {
                reasons.push("the function's key changed".into());
            }
            if let Some(entry) = Entry::read(&folder) {
                reasons.extend(changes(py, &entry.trace, function.settings.trusted, usize::MAX)?);
            }
            return Ok(reasons);
        }
        reasons.push("no result is stored for these arguments".into());
        let refusals = function.refusals.with(py, |refusals| refusals.clone());
        reasons.extend(refusals.iter().map(|why| format!("the last run was not stored: {why}")));
        if let Some(folder) = newest(function.folder.last_key(&function.origin, None)) {
            reasons.extend(
                differences(&folder).iter().map(|change| format!("since the last stored call, {change}")),
            );
        }
        Ok(reasons)
    }
}
