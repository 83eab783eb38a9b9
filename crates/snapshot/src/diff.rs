//! What differs between two manifests.

use std::fmt;

use ahash::{AHashMap, AHashSet};

use crate::{Dependency, DependencyKind, Digest, Manifest};

/// A dependency that itself changed. It prints as `cfg.N: 1 -> 2 (read by helper)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Change {
    /// The name as written.
    pub name: String,
    /// The function that reads it, or the class or module that holds it.
    pub owner: String,
    /// Where the name comes from.
    pub kind: DependencyKind,
    /// The value before, as a manifest shows it; `None` if it was not a dependency.
    pub old: Option<String>,
    /// The value after; `None` if it is no longer a dependency.
    pub new: Option<String>,
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [old, new] = [&self.old, &self.new].map(|value| value.as_deref().unwrap_or("<absent>"));
        write!(formatter, "{}: {old} -> {new}", self.name)?;
        let relation = match self.kind {
            DependencyKind::Target => return Ok(()),
            DependencyKind::Default => "default in",
            DependencyKind::Annotation => "annotation in",
            DependencyKind::Member => "member of",
            _ => "read by",
        };
        write!(formatter, " ({relation} {})", self.owner)
    }
}

/// The dependencies that changed, without those that only lead to one. It is empty exactly when the
/// fingerprints are equal.
pub fn diff(old: &Manifest, new: &Manifest) -> Vec<Change> {
    if old.fingerprint == new.fingerprint {
        return Vec::new();
    }
    let mut changes = Vec::new();
    if old.python != new.python {
        let [old, name] = [old, new].map(|manifest| Some(manifest.python.clone()));
        changes.push(Change { name: "Python".into(), ..change(&new.target, old, name) });
    }
    if old.target.digest != new.target.digest {
        changes.push(changed(&old.target, &new.target));
    }
    // A name that came or went with a change of code is explained by that change.
    let (before, after) = (codes(old), codes(new));
    let has_same_code = |entry: &&Dependency| before.get(&*entry.owner) == after.get(&*entry.owner);
    for (gone, come) in groups(old, new) {
        changes
            .extend(gone.iter().zip(&come).filter(|(a, b)| a.digest != b.digest).map(|(a, b)| changed(a, b)));
        let removed = gone.iter().copied().skip(come.len()).filter(has_same_code);
        changes.extend(removed.map(|entry| change(entry, Some(entry.value.clone()), None)));
        let added = come.iter().copied().skip(gone.len()).filter(has_same_code);
        changes.extend(added.map(|entry| change(entry, None, Some(entry.value.clone()))));
    }
    if changes.is_empty() {
        let [before, after] =
            [old, new].map(|manifest| Some(format!("<sharing {:.8}>", manifest.fingerprint.0)));
        changes.push(change(&new.target, before, after));
    }
    let mut seen = AHashSet::new();
    changes.retain(|change| seen.insert(change.clone()));
    changes
}

fn codes(manifest: &Manifest) -> AHashMap<&str, AHashSet<Digest>> {
    let mut codes = AHashMap::<_, AHashSet<_>>::new();
    for owner in &manifest.owners {
        codes.entry(&*owner.name).or_default().insert(owner.digest);
    }
    codes
}

type Group<'a> = (Vec<&'a Dependency>, Vec<&'a Dependency>);

/// The old and new entries for each name. Closures of one function share their names, so there may be
/// several: they pair off in order, or by value if their number has changed.
fn groups<'a>(old: &'a Manifest, new: &'a Manifest) -> Vec<Group<'a>> {
    let (mut groups, mut places) = (Vec::<Group<'a>>::new(), AHashMap::new());
    for (is_new, manifest) in [(true, new), (false, old)] {
        for entry in &manifest.dependencies {
            // A builtin that becomes shadowed is still the same name.
            let is_declared = matches!(entry.kind, DependencyKind::Default | DependencyKind::Annotation);
            let key = (&entry.owner, &entry.name, is_declared.then_some(entry.kind));
            let place = *places.entry(key).or_insert_with(|| {
                groups.push(Group::default());
                groups.len() - 1
            });
            if is_new { &mut groups[place].1 } else { &mut groups[place].0 }.push(entry);
        }
    }
    for (gone, come) in groups.iter_mut().filter(|(gone, come)| gone.len() != come.len()) {
        let [before, after] =
            [&*gone, &*come].map(|side| side.iter().map(|entry| entry.digest).collect::<AHashSet<_>>());
        gone.retain(|entry| !after.contains(&entry.digest));
        come.retain(|entry| !before.contains(&entry.digest));
    }
    groups
}

fn changed(old: &Dependency, new: &Dependency) -> Change {
    let show = |entry: &Dependency| match entry.value.strip_suffix('>') {
        Some(description) if old.value == new.value => Some(format!("{description} {:.8}>", entry.digest)),
        _ => Some(entry.value.clone()),
    };
    change(new, show(old), show(new))
}

fn change(entry: &Dependency, old: Option<String>, new: Option<String>) -> Change {
    Change { name: entry.name.clone(), owner: entry.owner.clone(), kind: entry.kind, old, new }
}
