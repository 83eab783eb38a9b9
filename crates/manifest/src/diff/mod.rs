//! What differs between two manifests.
//!
//! Dependencies are paired by owner and name, and a pair whose digests differ is a change. `inside` then
//! finds the parts and the code that changed. Digests of different encodings cannot be compared at all, so
//! `encodings` compares those manifests by the values that they show.

mod encodings;
mod inside;

use std::fmt;

use ahash::{AHashMap, AHashSet};

use livescope_digest::Digest;

use crate::{Dependency, DependencyKind, Manifest};
use inside::Insides;

/// A dependency that itself changed. It prints as `cfg.N: 1 -> 2 (read by helper)`, or with what changed
/// inside the value, as in `RATES['high']: 2 -> 3 (read by price)`.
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
    /// What is printed in place of `name: old -> new`, if more than that is known.
    details: Vec<String>,
}

impl Change {
    fn of(entry: &Dependency, old: Option<String>, new: Option<String>) -> Self {
        let (name, owner) = (entry.name.clone(), entry.owner.clone());
        Self { name, owner, kind: entry.kind, old, new, details: Vec::new() }
    }

    /// What cannot be seen may always have changed.
    fn of_opaque(entry: &Dependency) -> Self {
        let reason = entry.opaque.as_deref().unwrap_or_default();
        let details = vec![format!("{}: cannot see into {reason}", entry.name)];
        Self { details, ..Self::of(entry, Some(entry.value.clone()), Some(entry.value.clone())) }
    }

    /// A change to something that the whole manifest depends on, and no name stands for.
    fn of_setting(name: &str, manifest: &Manifest, old: &str, new: &str) -> Self {
        Self { name: name.into(), ..Self::of(&manifest.target, Some(old.into()), Some(new.into())) }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.details.is_empty() {
            formatter.write_str(&transition(&self.name, self.old.as_deref(), self.new.as_deref()))?;
        }
        formatter.write_str(&self.details.join("; "))?;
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

/// The name under which a manifest lists what pydantic has compiled a class into.
pub const COMPILED_MEMBER: &str = "<schema>";

const ABSENT: &str = "<absent>";

fn transition(name: &str, old: Option<&str>, new: Option<&str>) -> String {
    format!("{name}: {} -> {}", old.unwrap_or(ABSENT), new.unwrap_or(ABSENT))
}

/// A value as a change shows it. If the other is described in the same words, its digest is added.
fn told_apart(value: &str, digest: impl fmt::Display, other: &str) -> String {
    match value.strip_suffix('>') {
        Some(description) if value == other => format!("{description} {digest:.8}>"),
        _ => value.into(),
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
        changes.push(Change::of_setting("Python", new, &old.python, &new.python));
    }
    if old.fingerprint.prefix == new.fingerprint.prefix {
        changes.extend(by_digests(old, new));
    } else {
        changes.extend(encodings::by_shown_values(old, new));
    }
    if changes.is_empty() {
        changes.extend(new.opaque().chain(old.opaque()).map(Change::of_opaque));
    }
    if changes.is_empty() {
        let [before, after] =
            [old, new].map(|manifest| Some(format!("<sharing {:.8}>", manifest.fingerprint.digest)));
        changes.push(Change::of(&new.target, before, after));
    }
    let mut seen = AHashSet::new();
    changes.retain(|change| seen.insert(change.clone()));
    changes
}

fn by_digests(old: &Manifest, new: &Manifest) -> Vec<Change> {
    let insides = Insides::new(old, new);
    let changed = |before: &Dependency, after: &Dependency| {
        let show =
            |entry: &Dependency, other: &Dependency| told_apart(&entry.value, entry.digest, &other.value);
        (before.digest != after.digest).then(|| Change {
            details: insides.details(before, after),
            ..Change::of(after, Some(show(before, after)), Some(show(after, before)))
        })
    };
    let mut changes = Vec::from_iter(changed(&old.target, &new.target));
    // A name that came or went with a change of code is explained by that change.
    let (old_code, new_code) = (code_by_owner(old), code_by_owner(new));
    let has_same_code = |owner: &str| old_code.get(owner) == new_code.get(owner);
    let mut with_other_code = Vec::new();
    for mut entries in by_name(old, new) {
        if entries.old.len() != entries.new.len() {
            entries.drop_common(|entry| entry.digest);
        }
        let Namesakes { old, new } = entries;
        changes.extend(old.iter().zip(&new).filter_map(|(before, after)| changed(before, after)));
        let removed = old.iter().skip(new.len()).map(|it| Change::of(it, Some(it.value.clone()), None));
        let added = new.iter().skip(old.len()).map(|it| Change::of(it, None, Some(it.value.clone())));
        for change in removed.chain(added) {
            if has_same_code(&change.owner) { &mut changes } else { &mut with_other_code }.push(change);
        }
    }
    // A library's class is no owner until it gets its first patch, and then no code has changed.
    if let (true, Some(nearest)) = (changes.is_empty(), with_other_code.first()) {
        changes.extend(with_other_code.iter().filter(|change| change.owner == nearest.owner).cloned());
    }
    without_copies(without_generated(changes))
}

/// What pydantic or attrs has made of a class changes along with what the user wrote, which says it better.
fn without_generated(mut changes: Vec<Change>) -> Vec<Change> {
    let is_generated = |change: &Change| {
        let member = change.name.rsplit('.').next().unwrap_or_default();
        member == COMPILED_MEMBER
            || ["__pydantic_", "__attr_", "__attrs_"].iter().any(|it| member.starts_with(it))
    };
    let class_of = |change: &Change| change.owner.trim_end_matches(".__init__").to_owned();
    let explained: AHashSet<_> = changes.iter().filter(|it| !is_generated(it)).map(class_of).collect();
    // A schema also holds those of the models inside it.
    let is_explained = |change: &Change| {
        explained.contains(&class_of(change))
            || change.name.ends_with(COMPILED_MEMBER) && !explained.is_empty()
    };
    changes.retain(|change| !is_generated(change) || !is_explained(change));
    changes
}

/// A class keeps copies of its members in private tables. `Mode._member_map_['FAST']._value_: 1 -> 2` says
/// nothing that `Mode.FAST._value_: 1 -> 2` does not.
fn without_copies(mut changes: Vec<Change>) -> Vec<Change> {
    // The owner, the member or its key in a table, and the two values.
    let gist = |change: &Change, member: &str| {
        let text = change.to_string();
        (change.owner.clone(), member.to_owned(), text.split_once(": ").map(|(_, values)| values.to_owned()))
    };
    let member_of = |change: &Change| {
        (change.kind == DependencyKind::Member).then(|| change.name.rsplit('.').next().map(str::to_owned))?
    };
    let originals: AHashSet<_> = changes.iter().filter_map(|it| Some(gist(it, &member_of(it)?))).collect();
    changes.retain(|change| {
        let [detail] = &change.details[..] else { return true };
        let key =
            detail.split('\'').nth(1).filter(|_| member_of(change).is_some_and(|it| it.starts_with('_')));
        !key.is_some_and(|key| originals.contains(&gist(change, key)))
    });
    changes
}

fn code_by_owner(manifest: &Manifest) -> AHashMap<&str, AHashSet<Digest>> {
    let mut codes = AHashMap::<_, AHashSet<_>>::new();
    for owner in &manifest.owners {
        codes.entry(&*owner.name).or_default().insert(owner.digest);
    }
    codes
}

/// The old and the new dependencies that have one name and owner. Closures of one function share their
/// names, so there may be several.
#[derive(Default)]
struct Namesakes<'a> {
    old: Vec<&'a Dependency>,
    new: Vec<&'a Dependency>,
}

impl<'a> Namesakes<'a> {
    /// Leaves only the entries that have no equal on the other side.
    fn drop_common<K: Eq + std::hash::Hash>(&mut self, key: impl Fn(&'a Dependency) -> K) {
        let [before, after] =
            [&self.old, &self.new].map(|side| side.iter().copied().map(&key).collect::<AHashSet<_>>());
        self.old.retain(|entry| !after.contains(&key(entry)));
        self.new.retain(|entry| !before.contains(&key(entry)));
    }
}

fn by_name<'a>(old: &'a Manifest, new: &'a Manifest) -> Vec<Namesakes<'a>> {
    let (mut groups, mut indices) = (Vec::<Namesakes<'a>>::new(), AHashMap::new());
    for (is_new, manifest) in [(true, new), (false, old)] {
        for entry in &manifest.dependencies {
            // A builtin that becomes shadowed is still the same name.
            let is_declared = matches!(entry.kind, DependencyKind::Default | DependencyKind::Annotation);
            let key = (&entry.owner, &entry.name, is_declared.then_some(entry.kind));
            let index = *indices.entry(key).or_insert_with(|| {
                groups.push(Namesakes::default());
                groups.len() - 1
            });
            if is_new { &mut groups[index].new } else { &mut groups[index].old }.push(entry);
        }
    }
    groups
}
