//! Manifests as JSON. Version 2 only adds keys to version 1, so one reader serves both.

use std::ops::Range;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::Manifest;

const FORMAT: &str = "livescope-manifest";
const VERSION: u64 = 2;

/// Why text cannot be read as a manifest.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ManifestError {
    /// It is not JSON.
    #[error("the manifest is not valid JSON: {0}")]
    Syntax(String),
    /// It is JSON of some other kind.
    #[error("this is not a livescope manifest")]
    NotAManifest,
    /// A later release wrote it.
    #[error("the manifest has format version {0}, which is newer than this livescope reads ({VERSION})")]
    Newer(u64),
    /// A field is missing or invalid. The text says which.
    #[error("the manifest is damaged: {0}")]
    Damaged(String),
}

impl Manifest {
    /// The manifest in the current format, with one line for each dependency, owner and value.
    pub fn to_json(&self) -> String {
        format!(
            "{{\"format\":\"{FORMAT}\",\"version\":{VERSION},\"python\":{},\n \"fingerprint\":{},\n \
             \"target\":{},\n \"dependencies\":[{}],\n \"owners\":[{}],\n \"contents\":[{}]}}",
            json(&self.python),
            json(&self.fingerprint),
            json(&self.target),
            lines(&self.dependencies),
            lines(&self.owners),
            lines(&self.contents),
        )
    }

    /// Reads a manifest of this or any earlier format.
    pub fn from_json(text: &str) -> Result<Self, ManifestError> {
        let root: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| ManifestError::Syntax(error.to_string()))?;
        if root["format"] != FORMAT {
            return Err(ManifestError::NotAManifest);
        }
        match root["version"].as_u64() {
            Some(1..=VERSION) => {}
            Some(0) | None => return Err(ManifestError::Damaged("it has no valid version".into())),
            Some(newer) => return Err(ManifestError::Newer(newer)),
        }
        let manifest: Self = serde_path_to_error::deserialize(root).map_err(damaged)?;
        manifest.check_indices()?;
        Ok(manifest)
    }

    fn check_indices(&self) -> Result<(), ManifestError> {
        let mut entered = [&self.target].into_iter().chain(&self.dependencies).flat_map(|it| &it.enters);
        if entered.any(|&owner| owner >= self.owners.len()) {
            return Err(ManifestError::Damaged("`enters` names an owner that is not listed".into()));
        }
        if self.owners.iter().any(|owner| self.dependencies.get(owner.reads.clone()).is_none()) {
            return Err(ManifestError::Damaged("`reads` names a dependency that is not listed".into()));
        }
        Ok(())
    }
}

fn damaged(error: serde_path_to_error::Error<serde_json::Error>) -> ManifestError {
    ManifestError::Damaged(error.to_string())
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a manifest has only string keys")
}

fn lines(rows: &[impl Serialize]) -> String {
    rows.iter().map(|row| format!("\n  {}", json(row))).collect::<Vec<_>>().join(",")
}

pub(crate) fn range_as_pair<S: Serializer>(range: &Range<usize>, serializer: S) -> Result<S::Ok, S::Error> {
    [range.start, range.end].serialize(serializer)
}
