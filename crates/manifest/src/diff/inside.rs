//! What changed inside one dependency: which parts of its value, and which code.

use ahash::{AHashMap, AHashSet};

use super::{told_apart, transition};
use crate::contents::{Contents, MAX_LEVELS, Part, short};
use crate::{Dependency, Manifest, Owner};

/// How many parts, and how many functions, one change names.
const MAX_DETAILS: usize = 4;

/// The old and the new manifest, with their contents by digest.
pub(super) struct Insides<'a> {
    manifests: [&'a Manifest; 2],
    contents: [AHashMap<&'a str, &'a Contents>; 2],
}

impl<'a> Insides<'a> {
    pub fn new(old: &'a Manifest, new: &'a Manifest) -> Self {
        let manifests = [old, new];
        let contents = manifests.map(|it| it.contents.iter().map(|value| (&*value.digest, value)).collect());
        Self { manifests, contents }
    }

    /// Phrases such as `RATES['high']: 2 -> 3`. Empty if no more is known than the two values.
    pub fn details(&self, old: &Dependency, new: &Dependency) -> Vec<String> {
        let name = &new.name;
        if old.value != new.value {
            // Another function has taken the name, so the place to look is where that is written.
            let function = self.entered(1, new).find(|owner| is_shown_as(owner, &new.value));
            let change = transition(name, Some(&old.value), Some(&new.value));
            return Vec::from_iter(function.and_then(location).map(|place| change + &place));
        }
        let edited = self.edited_functions(old, new);
        let mut trace = Trace { contents: &self.contents, edited, outer: Vec::new(), details: Vec::new() };
        if !trace.blame_function(name, &new.value) {
            trace.compare_contents(name, [&short(old.digest), &short(new.digest)]);
        }
        let Trace { edited, mut details, .. } = trace;
        for function in edited.into_iter().take(MAX_DETAILS + 1) {
            let subject = if details.is_empty() { format!("{name}: ") } else { String::new() };
            let place = location(function).unwrap_or_default();
            details.push(format!("{subject}code of {} changed{place}", function.name));
        }
        if details.len() > MAX_DETAILS {
            details.splice(MAX_DETAILS.., ["and more".into()]);
        }
        details
    }

    fn entered(&self, side: usize, entry: &Dependency) -> impl Iterator<Item = &'a Owner> {
        let owners = &self.manifests[side].owners;
        entry.enters.iter().filter_map(|&index| owners.get(index))
    }

    /// The functions in the new value that the old one has too, but with other code.
    fn edited_functions(&self, old: &Dependency, new: &Dependency) -> Vec<&'a Owner> {
        let names: AHashSet<_> = self.entered(0, old).map(|owner| &owner.name).collect();
        let mut seen: AHashSet<_> = self.entered(0, old).map(|owner| (&owner.name, owner.digest)).collect();
        let functions = self.entered(1, new).filter(|owner| owner.line.is_some());
        functions.filter(|it| names.contains(&it.name) && seen.insert((&it.name, it.digest))).collect()
    }
}

/// The search through one dependency's old and new value.
struct Trace<'t, 'a> {
    contents: &'t [AHashMap<&'a str, &'a Contents>; 2],
    /// The edited functions that no phrase names yet.
    edited: Vec<&'a Owner>,
    /// The digests of the new values around the one that is being compared.
    outer: Vec<&'a str>,
    details: Vec<String>,
}

impl Trace<'_, '_> {
    /// Adds a phrase for each innermost part that differs between the values with these digests.
    fn compare_contents(&mut self, path: &str, digests: [&str; 2]) {
        let [Some(old), Some(new)] = [0, 1].map(|side| self.contents[side].get(digests[side]).copied())
        else {
            return;
        };
        let is_complete = old.is_complete() && new.is_complete();
        if !is_complete && old.count != new.count {
            self.details.push(format!("{path}: {} -> {} items", old.count, new.count));
        }
        let already = self.details.len();
        let mut old_parts: AHashMap<_, _> = old.parts.iter().map(|part| (&part.name, part)).collect();
        self.outer.push(&new.digest);
        for after in &new.parts {
            match old_parts.remove(&after.name) {
                _ if self.details.len() > MAX_DETAILS => {}
                // A part that leads back to a value around it changes whenever that does.
                Some(before) if before.digest == after.digest || self.outer.contains(&&*after.digest) => {}
                Some(before) => self.compare_parts(&path_to(path, &[after, before]), before, after),
                None if old.is_complete() => {
                    self.details.push(transition(&path_to(path, &[after]), None, Some(&after.value)));
                }
                None => {}
            }
        }
        self.outer.pop();
        let removed = old.parts.iter().filter(|part| new.is_complete() && old_parts.contains_key(&part.name));
        for before in removed.take(MAX_DETAILS + 1) {
            self.details.push(transition(&path_to(path, &[before]), Some(&before.value), None));
        }
        if self.details.len() == already && is_complete && is_reordered(old, new) {
            self.details.push(format!("{path}: the order of its keys changed"));
        }
    }

    fn compare_parts(&mut self, path: &str, old: &Part, new: &Part) {
        let already = self.details.len();
        if old.value == new.value && !self.blame_function(path, &new.value) && self.outer.len() < MAX_LEVELS {
            self.compare_contents(path, [&old.digest, &new.digest]);
        }
        if self.details.len() == already {
            let show = |part: &Part, other: &Part| told_apart(&part.value, &part.digest, &other.value);
            self.details.push(transition(path, Some(&show(old, new)), Some(&show(new, old))));
        }
    }

    /// Adds a phrase and returns true if the value at `path` is one of the edited functions.
    fn blame_function(&mut self, path: &str, shown: &str) -> bool {
        let Some(index) = self.edited.iter().position(|function| is_shown_as(function, shown)) else {
            return false;
        };
        let place = location(self.edited.remove(index)).unwrap_or_default();
        self.details.push(format!("{path}: code changed{place}"));
        true
    }
}

fn is_shown_as(function: &Owner, shown: &str) -> bool {
    shown.strip_prefix("<function ").and_then(|rest| rest.strip_suffix('>')) == Some(&function.name)
}

/// The path to a part, with the text of its key if either side knows that.
fn path_to(path: &str, sides: &[&Part]) -> String {
    let key = sides.iter().find_map(|part| part.spelled_key());
    format!("{path}{}", key.as_ref().unwrap_or(&sides[0].name))
}

fn is_reordered(old: &Contents, new: &Contents) -> bool {
    old.parts
        .iter()
        .zip(&new.parts)
        .any(|(before, after)| before.name != after.name && after.name.starts_with('['))
}

/// Such as ` at model.py:12`. Code that `exec` made from a string has no place to look at.
fn location(function: &Owner) -> Option<String> {
    let file = function.file.as_ref().filter(|file| *file != "<string>")?;
    Some(format!(" at {file}:{}", function.line?))
}
