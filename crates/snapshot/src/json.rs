//! Manifests as JSON.

use serde_json::{Value, json};

use crate::digest::PREFIX;
use crate::{Dependency, DependencyKind, Digest, Fingerprint, Manifest, Owner};

const FORMAT: &str = "livescope-manifest";
const VERSION: u64 = 1;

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
    /// The named field is wrong.
    #[error("the manifest is damaged: '{0}' is missing or invalid")]
    Damaged(&'static str),
}

impl Manifest {
    /// The manifest in the current format, with one line for each dependency and owner.
    pub fn to_json(&self) -> String {
        let lines = |rows: &mut dyn Iterator<Item = Value>| {
            rows.map(|row| format!("\n  {row}")).collect::<Vec<_>>().join(",")
        };
        let owner = |owner: &Owner| json!({"name": owner.name, "digest": owner.digest.to_string(), "reads": [owner.reads.start, owner.reads.end]});
        format!(
            "{{\"format\":\"{FORMAT}\",\"version\":{VERSION},\"python\":{},\n \"fingerprint\":\"{}\",\n \
             \"target\":{},\n \"dependencies\":[{}],\n \"owners\":[{}]}}",
            json!(self.python),
            self.fingerprint,
            write_dependency(&self.target),
            lines(&mut self.dependencies.iter().map(write_dependency)),
            lines(&mut self.owners.iter().map(owner)),
        )
    }

    /// Reads a manifest of this or any earlier format.
    pub fn from_json(text: &str) -> Result<Self, ManifestError> {
        let root: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| ManifestError::Syntax(error.to_string()))?;
        if root["format"] != FORMAT {
            return Err(ManifestError::NotAManifest);
        }
        let version = field(&root, "version", |version| version.as_u64().filter(|&version| version > 0))?;
        if version > VERSION {
            return Err(ManifestError::Newer(version));
        }
        let dependencies = field(&root, "dependencies", Value::as_array)?;
        let owners = field(&root, "owners", Value::as_array)?;
        let dependency = |row| read_dependency(row, owners.len());
        Ok(Self {
            fingerprint: field(&root, "fingerprint", |text| {
                Digest::from_hex(text.as_str()?.strip_prefix(PREFIX)?).map(Fingerprint)
            })?,
            python: field(&root, "python", string)?,
            target: dependency(field(&root, "target", |row| row.is_object().then_some(row))?)?,
            dependencies: dependencies.iter().map(dependency).collect::<Result<_, _>>()?,
            owners: owners.iter().map(|row| read_owner(row, dependencies.len())).collect::<Result<_, _>>()?,
        })
    }
}

fn write_dependency(dependency: &Dependency) -> Value {
    let Dependency { name, owner, kind, value, digest, opaque, unwatched, enters } = dependency;
    json!({
        "name": name, "owner": owner, "kind": kind.as_str(), "value": value, "digest": digest.to_string(),
        "opaque": opaque, "unwatched": unwatched, "enters": enters,
    })
}

fn read_dependency(row: &Value, owners: usize) -> Result<Dependency, ManifestError> {
    let optional = |value: &Value| if value.is_null() { Some(None) } else { string(value).map(Some) };
    Ok(Dependency {
        name: field(row, "name", string)?,
        owner: field(row, "owner", string)?,
        kind: field(row, "kind", |word| DependencyKind::ALL.into_iter().find(|kind| word == kind.as_str()))?,
        value: field(row, "value", string)?,
        digest: field(row, "digest", digest)?,
        opaque: field(row, "opaque", optional)?,
        unwatched: field(row, "unwatched", optional)?,
        enters: field(row, "enters", |list| indices(list, owners))?,
    })
}

fn read_owner(row: &Value, dependencies: usize) -> Result<Owner, ManifestError> {
    Ok(Owner {
        name: field(row, "name", string)?,
        digest: field(row, "digest", digest)?,
        reads: field(row, "reads", |list| match indices(list, dependencies + 1)?[..] {
            [start, end] if start <= end => Some(start..end),
            _ => None,
        })?,
    })
}

fn field<'a, T>(
    row: &'a Value,
    key: &'static str,
    read: impl FnOnce(&'a Value) -> Option<T>,
) -> Result<T, ManifestError> {
    row.get(key).and_then(read).ok_or(ManifestError::Damaged(key))
}

fn string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn digest(value: &Value) -> Option<Digest> {
    Digest::from_hex(value.as_str()?)
}

fn indices(list: &Value, limit: usize) -> Option<Vec<usize>> {
    let index = |value: &Value| usize::try_from(value.as_u64()?).ok().filter(|&index| index < limit);
    list.as_array()?.iter().map(index).collect()
}
